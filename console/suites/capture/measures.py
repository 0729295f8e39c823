"""When things happened in a case, and the figures that follow from that."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from console.suites.capture import verifier
from console.suites.capture.attempt import Attempt, case_folders, read_attempt
from console.suites.capture.ownership import dumps_in
from console.suites.capture.saved import Event, first, last, of_kind
from probes.records import Record

RELEASE_TARGET_SECONDS = 5


class Measures(Record):
    """Times are in seconds, and None where one of their ends was not seen."""

    ready: bool
    source_written: bool | None
    """During the quiet window. A resume may have callbacks all the same, from earlier writes."""
    quiet_callback_records: int
    first_heartbeat_after_quiet_start_seconds: float | None
    first_heartbeat_after_connect_seconds: float | None
    predicted_idle_after_local_end_seconds: float | None
    first_idle_observation_after_local_end_seconds: float | None
    dump_observed_after_5_seconds: bool
    release_target_met: bool
    end_to_end: bool
    witness_rows: int
    witness_fields: int
    T_rows: int
    J_rows: int


def timeline(events: Sequence[Event]) -> dict[str, int]:
    """The worker's milestones so far, and the time of each."""
    reached = {
        "snapshot signal": verifier.first_saying(events, "SnapshotCompleted", "SnapshotSkipped"),
        "first callback": first(events, "ORIGINAL_RECORD"),
        "acknowledged": first(events, "RAW_ACK_RETURNED", "SDK_COMPONENT_ACK_RETURNED"),
        "stored": verifier.stored_after_acknowledgement(events)
        or verifier.stored_after_sdk_acknowledgement(events),
        "closed": first(events, "CLOSE_RETURNED"),
        "local end": first(events, "LOCAL_END"),
    }
    return {name: event["epoch_ns"] for name, event in reached.items() if "epoch_ns" in event}


def is_heartbeat(record: Event) -> bool:
    return (record.get("schema") or "").endswith("Heartbeat")


def measures_of(attempt: Attempt) -> Measures:
    events, samples, evidence = attempt.events, attempt.samples, attempt.evidence
    records = of_kind(verifier.quiet_window(events), "ORIGINAL_RECORD")
    heartbeat_ns = next((it.get("epoch_ns") for it in records if is_heartbeat(it)), None)
    start, end = first(events, "QUIET_SOURCE_START"), last(events, "LOCAL_END")
    idle_ns = next((it["observed_ns"] for it in samples if verifier.is_idle_after(it, end)), None)
    linger = _since(end, idle_ns)
    witness = first(events, "WITNESS")
    return Measures(
        ready=verifier.is_ready(evidence, sdk_only=attempt.expected.sdk_only),
        source_written=verifier.source_changed(events)
        if start and first(events, "QUIET_END")
        else None,
        quiet_callback_records=len(records),
        first_heartbeat_after_quiet_start_seconds=_since(start, heartbeat_ns),
        first_heartbeat_after_connect_seconds=_since(
            verifier.first_saying(events, "Connected"), heartbeat_ns
        ),
        predicted_idle_after_local_end_seconds=_since(end, attempt.result.predicted_idle_ns),
        first_idle_observation_after_local_end_seconds=linger,
        dump_observed_after_5_seconds=bool(
            dumps_in([it for it in samples if verifier.is_later(it, end, RELEASE_TARGET_SECONDS)])
        ),
        release_target_met=evidence.reusable_candidate
        and linger is not None
        and linger <= RELEASE_TARGET_SECONDS,
        end_to_end=bool(evidence.witness_equal and witness.get("source")),
        witness_rows=len(witness.get("source", ())),
        witness_fields=sum(map(len, witness.get("source", ()))),
        T_rows=len(witness.get("T", ())),
        J_rows=len(witness.get("J", ())),
    )


def published_cases(bundle: Path) -> list[dict[str, Any]]:
    """The entries of `cases` in an archive's summary.json. The bundle's name is their group."""
    return [
        {
            "case": attempt.result.case,
            "group": bundle.name,
            "evidence": msgspec.to_builtins(attempt.evidence),
            "ownership": msgspec.to_builtins(attempt.ownership),
            "source_sha256": attempt.result.source_sha256,
            **msgspec.to_builtins(measures_of(attempt)),
        }
        for attempt in map(read_attempt, case_folders(bundle))
        if not attempt.is_init
    ]


def _since(event: Event, moment_ns: int | None) -> float | None:
    if moment_ns is None or "epoch_ns" not in event:
        return None
    return float(moment_ns - event["epoch_ns"]) / 1e9
