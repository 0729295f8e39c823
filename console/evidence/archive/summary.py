"""What the published form says about its bundles: their candidate, cleanup and summary."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from console.base.errors import BadInput
from console.base.files import is_regular
from console.base.hashing import sha256_file
from console.batch.job_files import indexed_leases
from console.batch.resources import BatchSnapshot
from console.evidence.bundle import CANDIDATE_FOLDER, LeaseUse
from console.evidence.contents import Contents, subfolders
from console.evidence.forms.published import SUMMARY_NAME, Attempt
from console.evidence.judges import Judges, Verification
from console.evidence.run_facts import RunFacts, read_if_sound
from console.evidence.verdict import worst
from console.lab.candidates.candidate import (
    CANDIDATE_FILE,
    SOURCE_ZIP,
    Candidate,
    load_candidate,
    source_faults,
)
from console.lab.leases.store import read_note
from console.lab.pool import ROLES, Pool
from probes.records import Record

PASSED_ZIP = "evidence.zip"
FAILED_ZIP = "failed-attempts.zip"


class Source(NamedTuple):
    """A bundle on its way into an archive."""

    group: str
    contents: Contents
    verification: Verification
    facts: RunFacts

    @property
    def archive(self) -> str:
        return PASSED_ZIP if self.verification.verdict == "pass" else FAILED_ZIP


class _BatchSummary(Record):
    after: BatchSnapshot


class _SlotEnd(NamedTuple):
    slot: str
    released: bool
    observed_ns: int | None
    seen: Mapping[str, tuple[str | None, str | None]]
    """Sessions and transactions by role, as raw rows: "" is none. A role left out was not seen."""


def choose_candidate(
    sources: Sequence[Source], given: Path | None, folders: Sequence[Path]
) -> Candidate | None:
    """That of the last bundle that passed, since failed attempts often ran earlier ones."""
    leading = sorted(sources, key=lambda source: source.archive == PASSED_ZIP)[-1]
    if given:
        candidate = load_candidate(given)
        if not any(_ran(source, candidate) for source in sources):
            raise BadInput(f"{candidate.path}: none of these bundles ran this candidate")
        return _with_sound_source(candidate)
    for path in _places(leading.contents, folders):
        with suppress(BadInput):
            if is_regular(path / CANDIDATE_FILE) and is_regular(path / SOURCE_ZIP):
                candidate = load_candidate(path)
                if _ran(leading, candidate):
                    return _with_sound_source(candidate)
    return None


def _places(contents: Contents, folders: Sequence[Path]) -> Iterator[Path]:
    """Never a path that the bundle itself names."""
    if f"{CANDIDATE_FOLDER}/{CANDIDATE_FILE}" in contents.sizes:
        yield contents.folder / CANDIDATE_FOLDER
    for folder in (contents.folder.parent, *folders):
        with suppress(OSError):
            yield from (folder, *subfolders(folder))


def _ran(source: Source, candidate: Candidate) -> bool:
    digests = source.facts.digests
    if "candidate_sha256" in digests:
        return digests["candidate_sha256"] == candidate.sha256
    return digests.get("source_sha256") == candidate.recorded.source_sha256


def _with_sound_source(candidate: Candidate) -> Candidate:
    source_zip = candidate.folder / SOURCE_ZIP
    if sha256_file(source_zip) != candidate.recorded.artifacts[SOURCE_ZIP]:
        raise BadInput(f"{source_zip} does not have its recorded digest")
    if fault := next(source_faults(candidate.recorded, source_zip), None):
        raise BadInput(f"{candidate.folder}: {fault}")
    return candidate


def final_cleanup(sources: Sequence[Source], pool: Pool | None) -> dict[str, Any]:
    """Each slot as its last run left it. What nobody observed is null, never empty."""
    in_order = sorted(sources, key=lambda source: source.facts.started_ns or 0)
    ends = {end.slot: end for source in in_order for end in _slot_ends(source, pool)}
    cleanup: dict[str, Any] = {}
    for slot, end in sorted(ends.items()):
        cleanup[slot] = {"lease_released": end.released}
        for role in ROLES:
            sessions, transactions = end.seen.get(role, (None, None))
            cleanup[slot][role] = {"sessions": sessions, "transactions": transactions}
    moments = [end.observed_ns for end in ends.values() if end.observed_ns]
    return {**cleanup, "observed_ns": max(moments, default=None)}


def _slot_ends(source: Source, pool: Pool | None) -> Iterator[_SlotEnd]:
    folder = source.contents.folder
    if manifest := source.facts.manifest:
        yield from (_own_end(slot, use, pool) for slot, use in manifest.outcome.leases.items())
    elif leases := indexed_leases(folder):
        for slot, lease in leases.items():
            if lease.status != "not_acquired":
                yield _SlotEnd(slot, lease.status == "released", lease.released_ns, {})
    elif summary := read_if_sound(folder, SUMMARY_NAME, _BatchSummary):
        instances = summary.after.instances
        seen = {role: (each.sessions, each.transactions) for role, each in instances.items()}
        if found := next(filter(None, (each.slot for each in instances.values())), None):
            yield _SlotEnd(found, False, summary.after.observed_ns, seen)


def _own_end(slot: str, use: LeaseUse, pool: Pool | None) -> _SlotEnd:
    note = read_note(pool, use.lease) if pool else None
    if note and note.ended:
        idle = [role for role, state in note.ended.servers.items() if state == "idle"]
        return _SlotEnd(slot, True, note.ended.observed_ns, dict.fromkeys(idle, ("", "")))
    seen: dict[str, tuple[str, str]] = dict.fromkeys(ROLES, ("", "")) if use.idle_ns else {}
    return _SlotEnd(slot, use.status == "released", use.idle_ns, seen)


def summary_of(
    sources: Sequence[Source], candidate: Candidate | None, cleanup: dict[str, Any], judges: Judges
) -> dict[str, Any]:
    """The batch tools' keys in their order, null where labdeck cannot know; then its own."""
    cases = [entry for source in sources for entry in _entries(source, judges)]
    witnesses = [case for case in cases if case.get("end_to_end")]
    verdict = worst(source.verification.verdict for source in sources)
    return {
        "status": verdict,
        "overall_platform_status": None,
        "production_protocol_modified": None,
        "source_sha256": candidate.recorded.source_sha256 if candidate else None,
        "production_sha256": candidate.recorded.production_sha256 if candidate else None,
        "verifier_sha256": next(filter(None, (it.get("verifier_sha256") for it in cases)), None),
        "cases": cases,
        "cleanup": cleanup,
        "unit_tests_passed": None,
        "real_journal_sink_witness_cases": len(witnesses),
        "required_equal_fields": max((it["witness_fields"] for it in witnesses), default=0),
        "tool_sha256": {
            f"{source.group}/runner": digest
            for source in sources
            for key, digest in source.facts.digests.items()
            if key.startswith("runner_")
        },
        "version": 1,
        "attempts": [msgspec.to_builtins(_attempt(source)) for source in sources],
    }


def _attempt(source: Source) -> Attempt:
    found = source.verification
    return Attempt(source.group, source.archive, found.suite, found.verdict, found.findings)


def _entries(source: Source, judges: Judges) -> list[dict[str, Any]]:
    found, entries = source.verification, None
    # A failed attempt may hold anything in place of the files that its suite's form is made from.
    with suppress(BadInput if found.verdict == "pass" else Exception):
        entries = judges(found.suite or "").summary_entries(source.contents.folder)
    if entries is None:
        digest = source.facts.digests.get("source_sha256")
        entries = [
            {"case": case.name, "verdict": case.verdict, "source_sha256": digest}
            for case in found.cases
        ]
    return [{"case": None, "group": None, **entry} | {"group": source.group} for entry in entries]
