"""Keeping a job's Python on the frozen source, where the project is installed as editable."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from console.base.files import is_regular
from console.base.hashing import sha256_file
from console.lab.candidates.candidate import Candidate

_SITE = Path(__file__).with_name("site")
_EDITABLE_FILES = ("*.pth", "*.egg-link", "_*editable*.py")


def python_variables(
    variables: Mapping[str, str], candidate: Candidate, copy: Path
) -> dict[str, str]:
    """What site/sitecustomize.py needs."""
    paths = (str(_SITE), variables.get("PYTHONPATH", os.environ.get("PYTHONPATH")))
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "LABDECK_CHECKOUT": str(candidate.checkout or ""),
        "LABDECK_FROZEN_SOURCE": str(copy),
    }


def live_import_doubt(candidate: Candidate, program: str) -> str | None:
    """For a Python that ran without sitecustomize.py: why it may not have run what was frozen."""
    checkout = candidate.checkout
    programs = filter(None, map(shutil.which, (program, "pytest", "python3")))
    environments = {
        *candidate.environments().values(),
        *(Path(it).parent.parent for it in programs),
    }
    if not checkout or not any(_installs(it, checkout) for it in environments):
        return None
    for name, digest in candidate.recorded.source_manifest.items():
        live = checkout / name
        if name.endswith(".py") and not (live.is_file() and sha256_file(live) == digest):
            return (
                f"its PYTHONPATH was replaced, so the editable install may have imported {live}, "
                "which has changed since the freeze; add to that variable instead"
            )
    return None


def _installs(environment: Path, checkout: Path) -> bool:
    for pattern in _EDITABLE_FILES:
        for path in environment.glob(f"lib/python*/site-packages/{pattern}"):
            with suppress(OSError):
                if is_regular(path) and bytes(checkout) in path.read_bytes():
                    return True
    return False
