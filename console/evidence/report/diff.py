"""What changed from one bundle to another."""

import json
from collections.abc import Mapping
from pathlib import Path

from console.evidence.contents import contents_of
from console.evidence.fingerprints import differences_at_start
from console.evidence.judges import Judges, Verification
from console.evidence.report.heaps import heap_figures
from console.evidence.results import Change, Difference, Side, Timing
from console.evidence.run_facts import RunFacts, facts_of
from console.evidence.verify import verify_bundle


def diff_bundles(before: Path, after: Path, judges: Judges) -> Difference:
    old, new = verify_bundle(before, judges), verify_bundle(after, judges)
    contents = contents_of(before), contents_of(after)
    was, now = map(facts_of, contents)
    seconds = _seconds(old, was), _seconds(new, now)
    return Difference(
        Side(old.bundle, old.verdict, old.intact),
        Side(new.bundle, new.verdict, new.intact),
        _changes(was.digests, now.digests),
        _source_changes(was, now),
        (*_changes(was.environment, now.environment), *differences_at_start(*contents)),
        _changes(_options(old, was), _options(new, now)),
        _changes(*({case.name: case.verdict for case in side.cases} for side in (old, new))),
        tuple(
            Timing(name, seconds[0].get(name), seconds[1].get(name))
            for name in seconds[0] | seconds[1]
        ),
        _changes(_tests(old), _tests(new)),
        cells=_changed_cells(old, new),
        heaps=_changes(heap_figures(before), heap_figures(after)),
    )


def _changed_cells(old: Verification, new: Verification) -> tuple[Change, ...]:
    """Cells pair by their trial's name, or by their place where a changed statement renamed it."""
    was, now = ({it.name: it.cell for it in side.cases if it.cell} for side in (old, new))
    gone = {(it.row, it.column): name for name, it in was.items() if name not in now}
    now = {
        name if name in was else gone.pop((it.row, it.column), name): it for name, it in now.items()
    }
    outcomes = ({name: cell.outcome for name, cell in side.items()} for side in (was, now))
    cells = was | now
    return tuple(
        Change(f"{cells[it.name].row}, {cells[it.name].column}", it.before, it.after)
        for it in _changes(*outcomes)
    )


def _tests(verification: Verification) -> dict[str, str]:
    outcomes = {}
    for case in verification.cases:
        for test in reversed(case.tests):  # Of two with one name, a failure stands.
            said = f": {test.headline}" if test.outcome == "failed" and test.headline else ""
            outcomes[f"{case.name}: {test.name}"] = test.outcome + said
    return outcomes


def _changes(before: Mapping[str, str], after: Mapping[str, str]) -> tuple[Change, ...]:
    return tuple(
        Change(name, before.get(name), after.get(name))
        for name in sorted({*before, *after})
        if before.get(name) != after.get(name)
    )


def _source_changes(before: RunFacts, after: RunFacts) -> tuple[Change, ...] | None:
    if before.candidate and after.candidate:
        return _changes(before.candidate.source_manifest, after.candidate.source_manifest)
    return () if before.digests.get("source_sha256") == after.digests.get("source_sha256") else None


def _options(verification: Verification, facts: RunFacts) -> dict[str, str]:
    options = facts.header.options if facts.header else {}
    shown = {name: json.dumps(value, ensure_ascii=False) for name, value in options.items()}
    return {"suite": verification.suite or verification.kind, **shown}


def _seconds(verification: Verification, facts: RunFacts) -> dict[str, float]:
    seconds = facts.seconds_by_case()
    seconds |= {case.name: case.seconds for case in verification.cases if case.seconds is not None}
    if facts.started_ns and facts.finished_ns:
        seconds["(whole run)"] = (facts.finished_ns - facts.started_ns) / 1e9
    return seconds
