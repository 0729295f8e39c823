"""What makes a folder a bundle, and of which kind."""

from collections.abc import Collection
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from console.base.documents import read_json
from console.base.errors import BadInput
from console.base.files import is_regular, is_sibling

HEADER_NAME = "run.json"
"""The first file of labdeck's own bundles, whatever their suite."""
PLAN_NAME, JOB_INDEX_NAME, RESULT_NAME = "plan.json", "index.json", "result.json"
BEFORE_NAME, RESOURCES_NAME = "before.json", "resources.json"
RECEIPT_NAME, RELEASE_NAME = "receipt.json", "release.json"
"""Of the test runner, which writes a `before.json` too."""
ARCHIVE_INDEX_NAME = "archive-index.json"
CLEANUP_NAME, SCAN_NAME = "final-cleanup.json", "credential-scan.json"
MAX_INDEX_BYTES = 64 << 20

BundleKind = Literal["labdeck", "published", "command", "tests", "capture"]
_MARKS: dict[str, BundleKind] = {
    HEADER_NAME: "labdeck",
    **dict.fromkeys(("archive-index*.json", CLEANUP_NAME, f"*{SCAN_NAME}"), "published"),
    PLAN_NAME: "command",
    RECEIPT_NAME: "tests",
    BEFORE_NAME: "capture",
}


def bundle_mark(names: Collection[str]) -> tuple[BundleKind, str] | None:
    """From the names at a folder's top: its kind, and the file that shows it. It opens nothing."""
    found = ((kind, it) for mark, kind in _MARKS.items() for it in names if fnmatchcase(it, mark))
    return next(found, None)


def batch_suite_of(folder: Path) -> Literal["command", "tests", "capture"] | None:
    """Published attempts are often partial, so one job's files are enough."""
    jobs = (it for it in folder.iterdir() if it.is_dir() and not is_sibling(it))
    if (
        _has_key(folder / PLAN_NAME, "assignments")
        or _has_key(folder / JOB_INDEX_NAME, "results")
        or any(
            _has_key(it / RESULT_NAME, "case_id") or (it / "slot-receipt.json").is_file()
            for it in jobs
        )
    ):
        return "command"
    if (folder / RECEIPT_NAME).is_file():
        return "tests"
    # The capture runner writes this file first, even when it then refuses to start.
    return "capture" if (folder / BEFORE_NAME).is_file() else None


def _has_key(path: Path, key: str) -> bool:
    with suppress(BadInput):
        return is_regular(path) and key in read_json(path, dict[str, Any], MAX_INDEX_BYTES)
    return False
