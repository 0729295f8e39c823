"""Measures labdeck beside its peers, and prints the rows of docs/performance.md.

Each single figure goes to standard error as it is measured.
"""

import argparse
import compileall
import importlib
import os
import sys
import sysconfig
import tempfile
import time
import traceback
from pathlib import Path

from tests.benchmarks.harness import report

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/performance.md"
MODULES = {
    it.stem: f"tests.benchmarks.{group}.{it.stem}"
    for group in ("looking", "diagnosing", "running")
    for it in sorted(Path(__file__).with_name(group).glob("*.py"))
}


def main():
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MODULES)}")
    parser.add_argument("--write", action="store_true", help="also replace the rows on that page")
    options = parser.parse_args()
    names = options.names or MODULES
    if unknown := set(names) - set(MODULES):
        parser.error(f"no benchmark {', '.join(sorted(unknown))}; there are {', '.join(MODULES)}")
    _compile_as_an_installer_would()
    sys.setswitchinterval(0.0005)  # Bounds the error of the terminal's time stamps.
    _show(report.setting(), options.write)
    print(f"\n{report.HEADER}", flush=True)
    broken = []
    for name in names:
        if figures := _figures(name):
            _show(report.rows(figures), options.write)
        else:
            broken.append(name)
    sys.exit(f"could not be measured: {', '.join(broken)}" if broken else 0)


def _compile_as_an_installer_would():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    packages = (ROOT / name for name in ("probes", "console", "screens"))
    for folder in (*packages, sysconfig.get_path("purelib")):
        compileall.compile_dir(folder, quiet=2)


def _figures(name):
    """None unless it ran to its end, since a range with cases missing would mislead."""
    began, figures = time.monotonic(), []
    try:
        with tempfile.TemporaryDirectory(prefix=f"labdeck-{name}-") as work:
            for figure in importlib.import_module(MODULES[name]).run(Path(work)):
                print(" ", figure.case, *report.rows([figure]), file=sys.stderr)
                figures.append(figure)
    except Exception:
        traceback.print_exc()
        return None
    print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return figures


def _show(lines, write):
    print(*lines, sep="\n", flush=True)
    for line in report.write_into(PAGE, lines) if write else ():
        print(f"{PAGE.name} has no place for: {line}", file=sys.stderr)


if __name__ == "__main__":
    main()
