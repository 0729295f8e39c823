"""The cases that did not pass, each with what explains it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from console.base.errors import BadInput
from console.evidence.causes.logs import last_lines
from console.evidence.causes.records import LOG_NAMES, SourceLines
from console.evidence.causes.saved import saved_causes
from console.evidence.causes.threads import threads_as_lines
from console.evidence.causes.wording import EXCERPT_LINES
from console.evidence.contents import inside
from console.evidence.verdict import CaseVerdict
from console.watch.snapshot import CaseStatus

MAX_FAILURES = 50


class Failure(NamedTuple):
    case: CaseVerdict
    sentence: str
    source: SourceLines | None
    excerpt: Sequence[str]
    threads: Sequence[tuple[str, str]]


def failures_of(
    bundle: Path, cases: Sequence[CaseVerdict], statuses: Mapping[str, CaseStatus]
) -> Iterator[Failure]:
    """One that never began has nothing to explain."""
    began = [it for it in cases if it.name not in statuses or statuses[it.name].started_ns]
    failed = [it for it in began if it.verdict != "pass"][:MAX_FAILURES]
    causes = saved_causes(bundle) if failed else {}
    for case in failed:
        if case.story:
            sentence, *told = case.story.splitlines()
            yield Failure(case, sentence.removeprefix(f"{case.name}: "), None, told, ())
        elif cause := causes.get(case.name):
            threads = [line for jvm in cause.threads for line in threads_as_lines(jvm)]
            yield Failure(case, cause.sentence, cause.source, cause.excerpt, threads)
        else:
            excerpt = _end_of_log(bundle, statuses[case.name]) if case.name in statuses else ()
            yield Failure(case, next(iter(case.findings), case.verdict), None, excerpt, ())


def _end_of_log(bundle: Path, case: CaseStatus) -> Sequence[str]:
    for folder in (f"{case.name}-{case.slot}", case.name):
        for name in LOG_NAMES:
            with suppress(BadInput, OSError):
                if lines := last_lines(inside(bundle, f"{folder}/{name}")):
                    return lines[-EXCERPT_LINES:]
    return ()
