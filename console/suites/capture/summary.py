"""A run's cases side by side: each one's release, and how often each outcome occurred."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import astuple

from console.base.text import counted
from console.evidence.verdict import Verdict
from console.runs.case import CaseRun
from console.runs.run import MAX_TABLE_ROWS, Run
from console.suites.capture.attempt import Attempt
from console.suites.capture.cases import without_round
from console.suites.capture.findings import findings_of, verdict_of
from console.suites.capture.measures import RELEASE_TARGET_SECONDS, Measures, measures_of
from console.watch.attribution.dumps import heartbeat_period
from probes.records import Record

_RELEASE_COLUMNS = (
    "case",
    "verdict",
    "ready",
    "source write",
    "callbacks",
    "first heartbeat",
    "predicted idle",
    "first idle",
    f"{RELEASE_TARGET_SECONDS} s target",
)


class CaseSummary(Record):
    case: str
    verdict: Verdict
    findings: list[str]
    measures: Measures


class OutcomeCount(Record):
    case: str
    times: int
    outcome: str


class Scoreboard:
    """Shows each case's end in the run's detail and in its log."""

    def __init__(self, keepalive_seconds: float, *, repeats: bool) -> None:
        self._keepalive, self._repeats = keepalive_seconds, repeats
        self._ended: list[CaseSummary] = []

    def add(self, case: CaseRun, attempt: Attempt) -> None:
        findings = findings_of(attempt)
        names = [finding.name for finding in findings]
        ended = CaseSummary(case.name, verdict_of(findings), names, measures_of(attempt))
        case.passed = ended.verdict == "pass"
        case.detail(_sentence(ended))
        if attempt.is_init:
            return
        self._ended.append(ended)
        case.run.log(f"{case.name}: {_sentence(ended)}")
        case.run.table("Release", _RELEASE_COLUMNS, map(_row, self._ended[-MAX_TABLE_ROWS:]))
        if self._repeats:
            case.run.table(
                "Outcomes", OutcomeCount.__struct_fields__, map(astuple, self.outcomes())
            )

    def outcomes(self) -> list[OutcomeCount]:
        seen = ((without_round(it.case), _outcome(it, self._keepalive)) for it in self._ended)
        counts = sorted(Counter(seen).items())
        return [OutcomeCount(case, times, outcome) for (case, outcome), times in counts]

    def log_outcomes(self, run: Run) -> None:
        for it in self.outcomes() if self._repeats else ():
            run.log(f"{it.case}, {counted(it.times, 'time')}: {it.outcome}")


def _row(summary: CaseSummary) -> Sequence[object]:
    it, heartbeat = summary.measures, summary.measures.first_heartbeat_after_connect_seconds
    return (
        summary.case,
        summary.verdict,
        "end to end" if it.ready and it.end_to_end else "yes" if it.ready else "no",
        {True: "yes", False: "none", None: "unknown"}[it.source_written],
        it.quiet_callback_records,
        "before connect" if heartbeat and heartbeat < 0 else _seconds(heartbeat, "none"),
        _seconds(it.predicted_idle_after_local_end_seconds, "none"),
        _seconds(it.first_idle_observation_after_local_end_seconds, "unknown"),
        _target(it),
    )


def _sentence(summary: CaseSummary) -> str:
    it = summary.measures
    verdict = ", ".join((summary.verdict, *summary.findings))
    if (idle := it.first_idle_observation_after_local_end_seconds) is None:
        return verdict
    return (
        f"{verdict}; idle {idle:.1f} s after its local end "
        f"(predicted: {_seconds(it.predicted_idle_after_local_end_seconds, 'none')}); "
        f"{RELEASE_TARGET_SECONDS} s target {_target(it)}"
    )


def _outcome(summary: CaseSummary, keepalive: float) -> str:
    it, wait = summary.measures, summary.measures.first_heartbeat_after_connect_seconds
    if wait is None:
        heartbeat = "no heartbeat"
    elif wait < heartbeat_period(keepalive) / 2:
        heartbeat = "heartbeat at once"
    else:
        heartbeat = "heartbeat after the server's"
    ready = "ready" if it.ready else "not ready"
    return ", ".join(
        (summary.verdict, *summary.findings, ready, heartbeat, f"target {_target(it)}")
    )


def _target(measures: Measures) -> str:
    if measures.release_target_met:
        return "met"
    late = (measures.first_idle_observation_after_local_end_seconds or 0) > RELEASE_TARGET_SECONDS
    return "missed" if late or measures.dump_observed_after_5_seconds else "unknown"


def _seconds(seconds: float | None, otherwise: str) -> str:
    return otherwise if seconds is None else f"{seconds:.1f} s"
