"""What each test runner needs to leave a report, and what it says only in its output."""

import mmap
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from probes.records import Record

NESTED_REPORT = "pytest-nested.xml"
"""Of a pytest that a test started, whose failures may be what that test expects."""
UNHOOKED_REPORT = "pytest-unhooked.xml"
"""Of a pytest whose Python did not import site/sitecustomize.py."""

_SUREFIRE = "org.apache.maven.plugins:maven-surefire-plugin:3.2.5:test"
_TEST_TASKS = {
    **dict.fromkeys(("mvn", "mvnw"), rf"test|surefire:test|{re.escape(_SUREFIRE)}"),
    **dict.fromkeys(("gradle", "gradlew"), r"(.*:)?test"),
    "sbt": r"(.*/\s*)?test(Only .*)?",
}
_REPORT_OPTIONS = {
    "org.scalatest.tools.Runner": "-u",
    "org.junit.platform.console.ConsoleLauncher": "--reports-dir",
}
_SUREFIRE_RAN_NONE = re.compile(rb"Tests run: 0, Failures: 0, Errors: 0, Skipped: 0\s")
_SCALATEST_TOTALS = re.compile(
    rb"Tests: succeeded (\d{1,9}), failed (\d{1,9}), canceled (\d{1,9}),"
)
_SCALATEST_CANCELED = re.compile(rb"(?:- |Scenario: )([^\n]{1,500}) !!! CANCELED !!!")


class Output(Record):
    surefire_ran_none: bool = False
    scalatest_ran_none: bool = False
    canceled: tuple[str, ...] = ()
    """The ends of tests' names. sbt's report shows a test that cancels itself as passed."""


def report_variables(variables: Mapping[str, str], reports: Path) -> dict[str, str]:
    def extended(name: str, words: str) -> str:
        return f"{words} {variables.get(name, os.environ.get(name, ''))}".rstrip()

    # pytest fills the variable in, and site/sitecustomize.py sets it for each process.
    report = shlex.quote(f"--junitxml={reports}/pytest-$LABDECK_REPORT.xml")
    return {
        "PYTEST_ADDOPTS": extended("PYTEST_ADDOPTS", report),
        "PYTEST_CURRENT_TEST": "",
        "LABDECK_REPORT": "unhooked",
        # A daemon would run the tests outside the job, and a cache would replay old reports.
        "GRADLE_OPTS": extended(
            "GRADLE_OPTS", "-Dorg.gradle.daemon=false -Dorg.gradle.caching=false"
        ),
    }


def with_report_option(argv: Sequence[str], reports: Path) -> list[str]:
    """For a runner that Java starts by its class, and that was not asked for a report."""
    for runner, option in _REPORT_OPTIONS.items():
        is_asked = any(word.partition("=")[0] == option for word in argv)
        if runner in argv and not is_asked and not {"discover", "engines"} & {*argv}:
            return [*argv, option, str(reports)]
    return list(argv)


def asks_for_tests(argv: Sequence[str]) -> bool:
    """Whether it is a build tool's test task, which succeeds even when it finds none."""
    task = _TEST_TASKS.get(Path(argv[0]).name)
    return bool(task) and any(re.fullmatch(task or "", word) for word in argv[1:])


def read_output(log: Path) -> Output:
    if not log.exists() or not log.stat().st_size:
        return Output()
    with log.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        totals = [tuple(map(int, found)) for found in _SCALATEST_TOTALS.findall(text)]
        names = _SCALATEST_CANCELED.findall(text) if any(it[2] for it in totals) else ()
        return Output(
            bool(_SUREFIRE_RAN_NONE.findall(text)),
            bool(totals) and not any(passed or failed for passed, failed, _ in totals),
            tuple(name.decode(errors="replace") for name in names),
        )


def surefire_advice(argv: Sequence[str]) -> str:
    is_maven = Path(argv[0]).name in ("mvn", "mvnw") and "test" in argv
    words = [
        it for word in argv for it in (("test-compile", _SUREFIRE) if word == "test" else (word,))
    ]
    command = shlex.join(words) if is_maven else f"mvn test-compile {_SUREFIRE}"
    return (
        "Before Maven 3.9 the default Surefire finds no JUnit 5 test; name a newer "
        f"maven-surefire-plugin in pom.xml, or use: labdeck run command -- {command}"
    )
