"""The diagnoses that a bundle holds."""

from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from console.base.files import is_regular
from console.evidence.bundle import MANIFEST_NAME, Manifest
from console.evidence.causes.saved import saved_causes
from console.evidence.run_facts import read_if_sound
from console.watch.recording.reader import Recording
from console.watch.recording.tape import is_moment
from console.watch.recording.writer import RECORDING_NAME
from console.watch.snapshot import Diagnosis, Snapshot

_EVENTS = ("deadlock", "server_restarted")
"""These say how long ago they were, so their first words go best with their date."""


def saved_diagnoses(bundle: Path, recording: Path | None = None) -> tuple[Diagnosis, ...]:
    """Each failed case's cause, then the rest. An open run's recording is not in its bundle yet."""
    recording = recording or bundle / RECORDING_NAME
    seen = episodes(Recording(recording)) if is_regular(recording) else ()
    causes = [_as_seen(it, seen) for it in _causes(bundle)]
    causes.sort(key=lambda it: it.since_ns or 0)
    told = set(map(_subject, causes))
    return (*causes, *(it for it in seen if _subject(it) not in told))


def _as_seen(cause: Diagnosis, seen: Iterable[Diagnosis]) -> Diagnosis:
    """A cause stands for the episodes of its subject, so it takes over what they add."""
    if not (same := [it for it in seen if _subject(it) == _subject(cause)]):
        return cause
    return replace(cause, since_ns=same[0].since_ns, last_statement=same[-1].last_statement)


def _subject(diagnosis: Diagnosis) -> Hashable:
    """One case can wait behind several holders."""
    holder = diagnosis.session if diagnosis.kind == "lock_wait" else None
    return diagnosis.kind, diagnosis.case, holder


def _causes(bundle: Path) -> Iterator[Diagnosis]:
    causes = saved_causes(bundle)
    for it in causes.values():
        message = f"{it.case}: {it.sentence}."
        yield Diagnosis(it.kind, message, it.server, it.session, it.pid, it.case, since_ns=it.at_ns)
    # Where no worker is to blame, or the bundle is older than causes, the suite's words stand.
    manifest = read_if_sound(bundle, MANIFEST_NAME, Manifest)
    for line in manifest.outcome.cases if manifest else ():
        if line.state == "failed" and line.name not in causes:
            message = f"{line.name}: {line.cause or line.detail or 'it failed'}."
            at_ns = line.finished_ns if is_moment(line.finished_ns or -1) else None
            yield Diagnosis("case_failed", message, case=line.name, since_ns=at_ns)


def episodes(snapshots: Iterable[Snapshot]) -> tuple[Diagnosis, ...]:
    """Each problem once, in the order in which they began, as it was last worded."""
    last: dict[Hashable, Diagnosis] = {}
    for snapshot in snapshots:
        for diagnosis in snapshot.diagnoses:
            keep_episode(last, diagnosis)
    return tuple(last.values())


def keep_episode(kept: dict[Hashable, Diagnosis], diagnosis: Diagnosis) -> None:
    """Sessions outlive their process by a moment, so the very last words may not name it."""
    episode = diagnosis.key, diagnosis.since_ns
    earlier = kept.setdefault(episode, diagnosis)
    if diagnosis.kind not in _EVENTS and (diagnosis.pid or not earlier.pid):
        kept[episode] = diagnosis
