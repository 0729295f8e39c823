"""The diagnoses that a bundle holds."""

from collections.abc import Hashable, Iterable
from pathlib import Path

from console.base.files import is_regular
from console.watch.recording.reader import Recording
from console.watch.recording.writer import RECORDING_NAME
from console.watch.snapshot import Diagnosis, Snapshot


def saved_diagnoses(bundle: Path) -> tuple[Diagnosis, ...]:
    """Of a bundle, or of an open run's private folder."""
    recording = bundle / RECORDING_NAME
    return episodes(Recording(recording)) if is_regular(recording) else ()


def episodes(snapshots: Iterable[Snapshot]) -> tuple[Diagnosis, ...]:
    """Each problem once, in the order in which they began, as it was last worded."""
    last: dict[Hashable, Diagnosis] = {}
    for snapshot in snapshots:
        last |= {(it.key, it.since_ns): it for it in snapshot.diagnoses}
    return tuple(last.values())
