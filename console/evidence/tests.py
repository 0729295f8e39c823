"""The tests that a case ran, as its folder keeps them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from console.base.documents import read_json
from console.evidence.contents import inside
from console.evidence.verdict import Test
from probes.records import Record

TESTS_NAME = "labdeck-tests.json"
MAX_TESTS_BYTES = 64 << 20


class TestsFile(Record):
    version: Literal[1]
    tests: tuple[Test, ...]


class TestCounts(Record):
    """What a case's verdict rests on. Counts, so that redaction cannot change it."""

    reports: int
    passed: int
    failed: int
    skipped: int
    gap: str | None = None
    """Why they may not be all of its tests, or why it has none."""

    def __str__(self) -> str:
        counts = {"failed": self.failed, "passed": self.passed, "skipped": self.skipped}
        return ", ".join(f"{count} {word}" for word, count in counts.items() if count) or "no test"


def tests_in(folder: Path) -> tuple[Test, ...]:
    """From a case's folder, in staging or in a bundle. Raises BadInput for a damaged file."""
    if not os.path.lexists(folder / TESTS_NAME):
        return ()
    return read_json(inside(folder, TESTS_NAME), TestsFile, MAX_TESTS_BYTES).tests


def failure_findings(tests: Sequence[Test], count: int, most: int = 5) -> list[str]:
    """A line for each of the first failures, of `count` in all."""
    failed = [test for test in tests if test.outcome == "failed"][:most]
    lines = [f"{it.name} failed" + (f": {it.headline}" if it.headline else "") for it in failed]
    if more := count - len(failed):
        lines.append(f"{more}{' more' if failed else ''} of its tests failed")
    return lines
