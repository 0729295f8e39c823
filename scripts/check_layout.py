"""Keeps each mechanism in its one place, and each folder small enough to read."""

import re
import sys
from collections import Counter
from pathlib import Path

MAX_MODULES = 16
# A mechanism, what gives a copy of it away, and the only paths that may hold one.
# Probes cannot import `console`, so a few of them wait and spawn by themselves.
PLACES = {
    "polling (use Tries)": (
        r"\bsleep\((?!0\))",
        "console/base/waiting.py probes/mysql/transactions.py probes/ssh/link.py"
        # These set a pace, and wait for no condition.
        " console/watch/sampler.py console/watch/sources/slot.py console/watch/origins/remote.py"
        " console/rules/nodes/attempt.py console/rules/service/serving.py"
        " console/suites/faults/trials/injector.py",
    ),
    "file locks": (r"\bflock\(", "console/base/locks.py"),
    "hashing": (r"hashlib\.(?!md5)", "console/base/hashing.py probes/tls.py"),
    "renaming a draft (use put_in_place)": (
        r"\.rename\((?!\{)|os\.replace\(|sibling_of\(",
        "console/base/ console/lab/leases/store.py console/rules/stores/folder.py"
        " console/rules/engine/worker.py",
    ),
    "starting a process": (
        r"Popen\(|create_subprocess_|subprocess\.(run|call|check_)",
        "console/system/ probes/ssh/config.py",
    ),
    "signalling a process": (r"os\.kill(pg)?\(", "console/system/"),
    "picking a port": (r"SO_REUSEADDR|create_server\(\(", "console/system/ports.py"),
    "connecting to MySQL": (
        r"mysql\.connect\(|mysql\.connection import [^\n]*\bconnect\b",
        "console/databases/ probes/",
    ),
    "making an observer": (r"\bObserver\(", "console/databases/ probes/"),
    "quoting a MySQL name": (r"replace\(.`., .``.\)", "probes/mysql/queries.py"),
    "wording a timeout": (r'"no answer within', "console/databases/deadlines.py"),
    "option files": (
        r"\[(client|mysqld|auto)\]\\n|!include\(",
        "console/databases/option_files.py",
    ),
    "the batch tools' files and variables": (
        r'"((archive-)?index|resources|before|plan)\.json"|"(CDC|BOOTSTRAP)_[A-Z]',
        "console/batch/",
    ),
    "changing a lease": (
        r"lease-notes|store\._|leases_folder.*lease\.json",
        "console/lab/leases/store.py",
    ),
    "Textual's internals": (r"textual\.(drivers?|strip|_)", "screens/terminal/"),
}


def faults(root: Path) -> list[str]:
    sources = [it for top in ("probes", "console", "screens") for it in (root / top).rglob("*.py")]
    sizes = Counter(it.parent.relative_to(root) for it in sources if it.name != "__init__.py")
    found = [f"{it}: {n} modules; split it" for it, n in sizes.items() if n > MAX_MODULES]
    for path in sources:
        name, text = path.relative_to(root).as_posix(), path.read_text(encoding="utf-8")
        for mechanism, (pattern, places) in PLACES.items():
            if not name.startswith(tuple(places.split())) and (copy := re.search(pattern, text)):
                line = text.count("\n", 0, copy.start()) + 1
                found.append(f"{name}:{line}: {mechanism} belongs in {places.split()[0]}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).parents[1])) or 0)
