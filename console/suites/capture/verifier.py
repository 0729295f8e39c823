"""The batch verifier: its fields and failure names, as pure functions of what a case saved."""

import json
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from console.lab.pool import ROLES
from console.suites.capture.saved import Event, Rows, SavedSnapshot, first, instance, last, of_kind
from probes.records import Record

_PLACE = ("file", "pos", "event", "row", "gtids", "snapshot")
_IDENTITY = re.compile(r"(?P<server>[^\n]+)\nUptime\t(?P<uptime>[0-9]{1,18})\s*")


class Evidence(Record):
    durable_non_initial: bool
    current_non_initial_callback: bool
    current_acknowledged_d: bool
    snapshot_completed_observed: bool
    unique_legal_partition_observed: bool
    snapshot_skipped_observed: bool
    admission_candidate: bool
    sdk_current_acknowledged_d_without_L: bool
    local_release_confirmed: bool
    observed_instance_context_consistent: bool
    server_release_confirmed: bool
    reusable_candidate: bool
    local_end: Event | None
    witness_equal: bool | None
    witness_missing_keys: list[str]
    witness_extra_keys: list[str]
    witness_different_fields: int


class Expectation(Record):
    """What a case sets out to show."""

    positive: bool
    """Heartbeats are on, so even a quiet source must lead to readiness."""
    witness: bool
    sdk_only: bool


def evidence_of(events: Sequence[Event], samples: Sequence[SavedSnapshot]) -> Evidence:
    window = quiet_window(events)
    durable = any(_is_complete(event.get("D")) for event in of_kind(window, "D_VERIFIED"))
    called = any(_is_complete(event.get("offset")) for event in of_kind(window, "ORIGINAL_RECORD"))
    acknowledged = bool(stored_after_acknowledgement(window))
    completed = bool(first_saying(window, "SnapshotCompleted"))
    skipped = bool(first_saying(window, "SnapshotSkipped"))
    legal = _has_one_legal_partition(window)
    one_attempt = len({event["attempt"] for event in window if "attempt" in event}) == 1
    local = _ended_here(events)
    consistent = _same_servers_throughout(samples)
    local_end = last(events, "LOCAL_END")
    released = consistent and is_idle_after(samples[-1], local_end)
    equal, missing, extra, different = _compare_witness(first(events, "WITNESS"))
    return Evidence(
        durable_non_initial=durable,
        current_non_initial_callback=called,
        current_acknowledged_d=acknowledged,
        snapshot_completed_observed=completed,
        unique_legal_partition_observed=legal,
        snapshot_skipped_observed=skipped,
        admission_candidate=all(
            (durable, called, acknowledged, legal, completed or skipped, one_attempt)
        ),
        sdk_current_acknowledged_d_without_L=bool(stored_after_sdk_acknowledgement(window)),
        local_release_confirmed=local,
        observed_instance_context_consistent=consistent,
        server_release_confirmed=released,
        reusable_candidate=local and released,
        local_end=local_end or None,
        witness_equal=equal,
        witness_missing_keys=missing,
        witness_extra_keys=extra,
        witness_different_fields=different,
    )


def expectation_failures(
    events: Sequence[Event], evidence: Evidence, expected: Expectation
) -> list[str]:
    failed = {
        "missing_current_attempt_admission_evidence": expected.positive
        and not is_ready(evidence, sdk_only=expected.sdk_only),
        "missing_or_unequal_witness": expected.witness and evidence.witness_equal is not True,
        "release_unknown": not evidence.reusable_candidate,
        "capture_failed": any(
            end.get("captureFailure") is not None for end in of_kind(events, "QUIET_END")
        ),
        "engine_failed": _engine_failed(events),
        "quiet_source_changed": source_changed(events),
    }
    return [name for name, happened in failed.items() if happened]


def is_ready(evidence: Evidence, *, sdk_only: bool) -> bool:
    if not sdk_only:
        return evidence.admission_candidate
    return (
        evidence.sdk_current_acknowledged_d_without_L
        and evidence.unique_legal_partition_observed
        and (evidence.snapshot_completed_observed or evidence.snapshot_skipped_observed)
    )


def quiet_window(events: Sequence[Event]) -> Sequence[Event]:
    """Up to the first QUIET_END. A write may follow it, so nothing later shows readiness."""
    ends = (index for index, event in enumerate(events) if event.get("kind") == "QUIET_END")
    return events[: next(ends, len(events)) + 1]


def source_changed(events: Sequence[Event]) -> bool:
    start, end = first(events, "QUIET_SOURCE_START"), first(events, "QUIET_END")
    before = start.get("rows"), start.get("status")
    return before != (end.get("sourceRows"), end.get("sourceStatus"))


def first_saying(events: Sequence[Event], *attributes: str) -> Event:
    """The first observation in which one of these MBean attributes is true."""
    for event in of_kind(events, "QUIET_OBSERVATION"):
        for bean in event.get("metrics", ()):
            if any(bean.get("attributes", {}).get(name) is True for name in attributes):
                return event
    return {}


def stored_after_acknowledgement(events: Sequence[Event]) -> Event:
    """The first D_VERIFIED that equals a batch which this attempt had acknowledged by then."""
    received: dict[object, str] = {}
    acknowledged: set[str] = set()
    for event in events:
        match event.get("kind"):
            case "RAW_CALLBACK" if _is_complete(event.get("offset")):
                received[event.get("id")] = _place(event["offset"])
            case "RAW_ACK_RETURNED" if event.get("id") in received:
                acknowledged.add(received[event.get("id")])
            case "D_VERIFIED" if _place(event.get("D")) in acknowledged:
                return event
    return {}


def stored_after_sdk_acknowledgement(events: Sequence[Event]) -> Event:
    latest: object = None
    acknowledged: set[str] = set()
    for event in events:
        match event.get("kind"):
            case "ORIGINAL_RECORD":
                latest = event.get("offset")
            case "SDK_COMPONENT_ACK_RETURNED" if _is_complete(latest):
                acknowledged.add(_place(latest))
            case "SDK_D_OBSERVED" if _place(event.get("D")) in acknowledged:
                return event
    return {}


def is_idle_after(sample: SavedSnapshot, event: Event) -> bool:
    return sample.get("idle") is True and is_later(sample, event)


def is_later(sample: SavedSnapshot, event: Event, seconds: int = 0) -> bool:
    if "observed_ns" not in sample or "epoch_ns" not in event:
        return False
    return bool(sample["observed_ns"] >= event["epoch_ns"] + seconds * 10**9)


def differing_fields(left: Rows, right: Rows) -> int:
    """Over the ids that both have. An absent field equals null."""
    ours, theirs = _by_id(left), _by_id(right)
    return sum(
        ours[key].get(field) != theirs[key].get(field)
        for key in ours.keys() & theirs.keys()
        for field in ours[key].keys() | theirs[key].keys()
    )


def _unwrapped(offset: object) -> dict[str, Any]:
    inner = offset.get("offset", offset) if isinstance(offset, dict) else None
    return inner if isinstance(inner, dict) else {}


def _is_complete(offset: object) -> bool:
    entries = _unwrapped(offset)
    snapshot = entries.get("snapshot", False)
    return "file" in entries and "pos" in entries and (snapshot is False or snapshot == "false")


def _place(offset: object) -> str:
    """As JSON text, in which 0 is not false and 4 is not 4.0."""
    entries = _unwrapped(offset)
    return json.dumps({name: entries[name] for name in _PLACE if name in entries}, sort_keys=True)


def _has_one_legal_partition(window: Sequence[Event]) -> bool:
    capture = first(window, "BEFORE_START").get("captureId")
    partition = {"server": capture}
    records = of_kind(window, "ORIGINAL_RECORD")
    offsets = of_kind(window, "D_VERIFIED", "SDK_D_OBSERVED")
    return (
        bool(capture)
        and all(record.get("partition") == partition for record in records)
        and all(stored.get("offset_key") == [capture, partition] for stored in offsets)
    )


def _ended_here(events: Sequence[Event]) -> bool:
    end = last(events, "LOCAL_END")
    return (
        end.get("completionCompleted") is True
        and end.get("completionOutcome") == "success"
        and end.get("threads") == []
        and bool(first(events, "CLOSE_RETURNED"))
        and not first(events, "CLOSE_FAILED", "CLOSE_WAIT_UNKNOWN")
    )


def _same_servers_throughout(samples: Sequence[SavedSnapshot]) -> bool:
    for role in ROLES:
        texts = (instance(sample, role).get("identity") or "" for sample in samples)
        seen = [found for text in texts if (found := _IDENTITY.fullmatch(text))]
        if not samples or len(seen) != len(samples):
            return False
        for before, after in pairwise(seen):
            if before["server"] != after["server"] or int(before["uptime"]) > int(after["uptime"]):
                return False
    return True


def _engine_failed(events: Sequence[Event]) -> bool:
    return any(
        done.get("success") is not True or done.get("errorKind") is not None
        for done in of_kind(events, "ENGINE_COMPLETION")
    ) or any(
        end.get("completionOutcome") == "failed"
        for end in of_kind(events, "QUIET_END", "LOCAL_END")
    )


def _compare_witness(witness: Event) -> tuple[bool | None, list[str], list[str], int]:
    source, target = witness.get("source", []), witness.get("target", [])
    in_source, in_target = _by_id(source).keys(), _by_id(target).keys()
    missing, extra = sorted(in_source - in_target), sorted(in_target - in_source)
    different = differing_fields(source, target)
    repeated = len(in_source) != len(source) or len(in_target) != len(target)
    equal = not (missing or extra or different or repeated) if witness else None
    return equal, missing, extra, different


def _by_id(rows: Rows) -> dict[str, dict[str, str | None]]:
    return {str(row.get("id")): row for row in rows}
