"""`python -m tests.benchmarks [NAME ...]` prints a Markdown table, each row as it is measured."""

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

from tests.benchmarks import report

NAMES = ("top", "postgres", "lab", "growth", "jobs", "observer", "stuck", "jvms", "drawing")
NAMES += (
    "rules",
    "flights",
    "candidates",
    "reset",
    "archive",
    "remote",
    "replay",
    "faults",
    "sweep",
    "alone",
    "soak",
    "healthy",
)
ROOT = Path(__file__).parents[2]


def main():
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}")
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"no benchmark {', '.join(sorted(unknown))}; there are {', '.join(NAMES)}")
    _compile_as_an_installer_would()
    sys.setswitchinterval(0.0005)  # Bounds the error of the terminal's time stamps.
    print(report.setting(), report.HEADER, sep="\n\n", flush=True)
    broken = [name for name in names if not _run(name)]
    sys.exit(f"could not be measured: {', '.join(broken)}" if broken else 0)


def _compile_as_an_installer_would():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    packages = (ROOT / name for name in ("probes", "console", "screens"))
    for folder in (*packages, sysconfig.get_path("purelib")):
        compileall.compile_dir(folder, quiet=2)


def _run(name):
    began = time.monotonic()
    try:
        with tempfile.TemporaryDirectory(prefix=f"labdeck-{name}-") as work:
            for figure in importlib.import_module(f"tests.benchmarks.{name}").run(Path(work)):
                print(report.row(figure), flush=True)
    except Exception:
        traceback.print_exc()
        return False
    print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return True


if __name__ == "__main__":
    main()
