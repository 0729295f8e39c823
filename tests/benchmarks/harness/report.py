"""Figures as Markdown, under the versions and hardware that gave them."""

import math
import os
import platform
import re
import subprocess
from collections import defaultdict
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import psutil

from console import VERSION
from tests.benchmarks.harness import peers
from tests.benchmarks.harness.loads import ENGINES
from tests.support.labs import server_program
from tests.support.rules import program

HEADER = "| Measure | labdeck | Baseline | Ratio | Target |\n|---|--:|---|--:|---|"


def setting():
    memory = f"{psutil.virtual_memory().total / 2**30:.0f} GiB"
    hardware = f"{os.cpu_count()} cores of {_processor()}, {memory}, {platform.system()}"
    software = [
        f"labdeck {VERSION}",
        f"Python {platform.python_version()}",
        *(f"{name} {version(name)}" for name in ("Textual", "asyncmy", "asyncpg", "Polars")),
        *(f"{name} {_release(server_program(engine))}" for engine, name in ENGINES.items()),
        f"PostgreSQL {_release(program('postgres'))}",
        *(requirement.replace("==", " ") for requirement in peers.REQUIREMENTS),
    ]
    return [f"Hardware: {hardware} {platform.machine()}.", f"Versions: {', '.join(software)}."]


def rows(figures):
    """One for each measure and baseline, with the range of its cases."""
    groups = defaultdict(list)
    for figure in figures:
        groups[figure.measure, figure.baseline_name].append(figure)
    return [_row(group) for group in groups.values()]


def _row(figures):
    def span(name, shown):
        values = sorted(getattr(it, name) for it in figures)
        return " to ".join(dict.fromkeys(map(shown, (values[0], values[-1]))))

    first = figures[0]
    ours, theirs = (f"{span(it, _number)} {first.unit}".strip() for it in ("labdeck", "baseline"))
    target = "" if first.at_most is None else _ratio(first.at_most)
    if missed := [it.case for it in figures if not it.met]:
        target += ", **missed**" + (f" ({'; '.join(missed)})" if len(missed) < len(figures) else "")
    baseline = f"{first.baseline_name}: {theirs}"
    return f"| {first.measure} | {ours} | {baseline} | {span('ratio', _ratio)} | {target} |"


def write_into(page, lines):
    """Replace the page's lines on the same subjects. Gives those that it has no place for."""
    new, old = {_subject(it): it for it in lines}, page.read_text().splitlines()
    page.write_text("".join(f"{new.get(_subject(it), it)}\n" for it in old))
    return [line for subject, line in new.items() if subject not in map(_subject, old)]


def _subject(line):
    """A row's measure and baseline, or the label that another line begins with."""
    row = re.match(r"\| (.*?) \| .*? \| (.*?): ", line)
    return row.groups() if row else line.partition(": ")[0]


def _ratio(ratio):
    return f"1/{float(f'{1 / ratio:.2g}'):g}" if 0 < ratio < 0.35 else f"{round(ratio, 2):g}"


def _number(value):
    """Three significant digits, or all those before the point."""
    return f"{value:,.0f}" if value >= 100 or not math.isfinite(value) else f"{value:.3g}"


def _processor():
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or "an unnamed CPU"


def _release(server):
    return re.search(r"\d+(\.\d+)+", subprocess.check_output([server, "--version"], text=True))[0]
