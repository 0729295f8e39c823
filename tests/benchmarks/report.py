"""Figures as Markdown, under the versions and hardware that gave them."""

import math
import os
import platform
import re
import subprocess
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import psutil

from console import VERSION
from tests.benchmarks import peers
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
        f"MariaDB {_release(server_program('mariadb'))}",
        f"PostgreSQL {_release(program('postgres'))}",
        *(requirement.replace("==", " ") for requirement in peers.REQUIREMENTS),
    ]
    return f"Hardware: {hardware} {platform.machine()}.\nVersions: {', '.join(software)}."


def row(figure):
    ours, theirs = (f"{_number(it)} {figure.unit}" for it in (figure.labdeck, figure.baseline))
    target = "" if figure.at_most is None else _ratio(figure.at_most)
    verdict = target if figure.met else f"{target}, **missed**"
    baseline = f"{figure.baseline_name}: {theirs}"
    return f"| {figure.measure} | {ours} | {baseline} | {_ratio(figure.ratio)} | {verdict} |"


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
