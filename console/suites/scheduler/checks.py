"""The parts that the judges are made of."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from console.evidence.verdict import CaseVerdict, Verdict
from console.suites.scheduler.observations import (
    END,
    PENDING,
    LogRow,
    Reading,
    ScenarioResult,
    Stall,
)
from probes.records import Record

Moments = Mapping[str, Reading]


class Check(Record):
    """One observation, and what it should have been if it is wrong."""

    name: str
    seen: object
    wanted: str | None = None


ScenarioJudge = Callable[[Moments], Iterable[Check]]


def require(name: str, seen: object, holds: bool, wanted: str) -> Check:
    return Check(name, seen, None if holds else wanted)


def expect(name: str, seen: object, wanted: object) -> Check:
    return require(name, seen, seen == wanted, repr(wanted))


def says(name: str, texts: Sequence[str], wanted: str) -> Check:
    return require(
        name, " ".join(texts), any(wanted in text for text in texts), f"{wanted!r} in it"
    )


def story(reading: Reading, row: LogRow) -> str:
    """Such as `200/502 started interrupted`: the row's two codes, then its markers."""
    events = (marker.event for marker in reading.markers_of(row))
    return " ".join((f"{row.trigger_code}/{row.handle_code}", *events))


def stories(reading: Reading, job: str) -> list[str]:
    return [story(reading, row) for row in reading.rows_of(job)]


def one_after_another(reading: Reading, rows: Sequence[LogRow]) -> bool:
    """Whether, by the markers, each row's work began after the one before it had ended."""
    times = [marker.at_ms for row in rows for marker in reading.markers_of(row)]
    return times == sorted(times)


def _stray_markers(reading: Reading) -> Check:
    """Work that no row accounts for, or that ran elsewhere than its row says."""
    rows = {row.id: row for row in reading.rows}
    strays = {
        marker.log_id
        for marker in reading.markers
        # Markers are read after the rows, and a row names its executor only once it has answered.
        if marker.at_ms < reading.at_ms
        and not (
            (row := rows.get(marker.log_id))
            and (row.executor == marker.executor or row.trigger_code == PENDING)
        )
    }
    return expect("strayMarkers", sorted(strays), [])


class _MissingMoment(Exception):
    pass


class _RequiredMoments(dict[str, Reading]):
    def __missing__(self, name: str) -> Reading:
        raise _MissingMoment(name)


def _checks(judge: ScenarioJudge, moments: Moments) -> Iterator[Check]:
    yield from judge(moments)
    yield _stray_markers(moments[END])


def _worded(stall: Stall) -> str:
    began = time.strftime("%H:%M:%S UTC", time.gmtime(stall.from_ms // 1000))
    seconds = (stall.until_ms - stall.from_ms) / 1000
    return f"{stall.process} stalled for {seconds:.0f} s from {began}: it was paused, or got no CPU"


def assess(judge: ScenarioJudge, observed: ScenarioResult) -> tuple[CaseVerdict, dict[str, object]]:
    """A scenario's verdict, and the observations that it rests on."""

    def verdict(word: Verdict, *findings: str) -> CaseVerdict:
        if word == "fail" and observed.stalls:  # Then what went wrong may not be xxl-job's doing.
            word, findings = "evidence_incomplete", (*map(_worded, observed.stalls), *findings)
        return CaseVerdict(observed.name, word, findings, observed.seconds)

    if observed.outcome == "interrupted":
        return verdict("evidence_incomplete", observed.reason), {}
    if observed.outcome == "timed_out":
        return verdict("fail", observed.reason), {}
    try:
        checks = list(_checks(judge, _RequiredMoments(observed.moments)))
    except _MissingMoment as missing:
        return verdict("evidence_incomplete", f"the moment {missing.args[0]!r} is missing"), {}
    wrong = [f"{it.name} is {it.seen!r}; expected {it.wanted}" for it in checks if it.wanted]
    return verdict("fail" if wrong else "pass", *wrong), {it.name: it.seen for it in checks}
