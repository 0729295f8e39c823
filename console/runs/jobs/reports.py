"""Gathering the tests from the reports that a job wrote."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from console.base.errors import BadInput
from console.base.files import is_regular, json_bytes, remove_tree
from console.base.hashing import sha256_file
from console.evidence.contents import printable
from console.evidence.tests import TESTS_NAME, TestCounts, TestsFile
from console.evidence.verdict import Test
from console.runs.jobs import runners
from console.runs.jobs.junit_xml import is_report, read_report
from console.runs.jobs.runners import Output

MAX_LISTED, MAX_TRACES = 50_000, 500
# Builds copy resources here, and a project's resources may hold sample reports.
COPIED_RESOURCES = frozenset(
    {"classes", "test-classes", "resources", "node_modules", "site-packages"}
)


def files_under(folder: Path) -> Iterator[Path]:
    return (Path(top, name) for top, _, names in os.walk(folder) for name in names)


def named_reports(argv: Sequence[str], since_ns: int) -> Iterator[Path]:
    """As in `--junitxml=/tmp/out.xml`."""
    for word in argv:
        if found := re.fullmatch(r"(?:--[\w-]+=)?(/.+\.xml)", word):
            path = Path(found[1])
            if os.access(path, os.R_OK) and path.stat().st_mtime_ns >= since_ns:
                yield path


def record_tests(
    written: Iterable[Path], argv: Sequence[str], log: Path, staging: Path
) -> TestCounts | None:
    """Save the tests in `staging`, and count them. None for a job that is no test run."""
    reports = {sha256_file(it): it for it in sorted(filter(_is_report, written))}
    output = runners.read_output(log)
    ran_none = output.surefire_ran_none or output.scalatest_ran_none
    remove_tree(staging / TESTS_NAME)
    if not (reports or ran_none or runners.asks_for_tests(argv)):
        return None
    tests: list[Test] = []
    gap = None
    for path in reports.values():
        try:
            for test in read_report(path):
                tests.append(test)  # One by one, to keep those before a fault.
        except BadInput as error:
            gap = f"its report {printable(path.name)} cannot be read: {error}"
    tests = _with_cancellations(tests, output)
    counts = Counter(test.outcome for test in tests)
    if not (gap or counts["passed"] or counts["failed"]):
        gap = (
            f"it executed no test: all {len(tests)} were skipped"
            if tests
            else "it executed no test"
        )
        if output.surefire_ran_none and not tests:
            gap += f". {runners.surefire_advice(argv)}"
    staging.mkdir(exist_ok=True)
    (staging / TESTS_NAME).write_bytes(json_bytes(TestsFile(1, _listed(tests))))
    return TestCounts(len(reports), counts["passed"], counts["failed"], counts["skipped"], gap)


def _is_report(path: Path) -> bool:
    return (
        path.suffix.lower() == ".xml"
        and path.name != runners.NESTED_REPORT
        and is_regular(path)
        and os.access(path, os.R_OK)
        and is_report(path)
    )


def _with_cancellations(tests: list[Test], output: Output) -> list[Test]:
    """Each name that the output gives takes one test, and first one that is skipped already."""
    if not output.canceled:
        return tests
    tests, wanted = list(tests), Counter(output.canceled)
    for number, test in sorted(enumerate(tests), key=lambda it: it[1].outcome != "skipped"):
        endings = (test.name[it.end() :] for it in re.finditer("[. ]", test.name))
        if test.outcome != "failed" and (ending := next(filter(wanted.get, endings), None)):
            wanted[ending] -= 1
            tests[number] = replace(test, outcome="skipped", message="canceled")
    return tests


def _listed(tests: list[Test]) -> tuple[Test, ...]:
    """Failures first, so that the limits cost only passes and later traces."""
    order = {"failed": 0, "skipped": 1, "passed": 2}
    listed = sorted(tests, key=lambda test: order[test.outcome])[:MAX_LISTED]
    brief = (replace(it, message=it.headline, trace="") for it in listed[MAX_TRACES:])
    return (*listed[:MAX_TRACES], *brief)
