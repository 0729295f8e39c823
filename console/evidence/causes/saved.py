"""The causes that a bundle holds."""

from pathlib import Path

from console.base.files import is_regular
from console.evidence.causes.records import CAUSE_NAME, Cause
from console.evidence.contents import subfolders
from console.evidence.run_facts import read_if_sound
from console.watch.recording.tape import is_moment

_DEEPEST_CASE = 2


def saved_causes(bundle: Path) -> dict[str, Cause]:
    """By case, in the order in which they failed. One that cannot be read is for `verify`."""
    folders, causes = [bundle], []
    for _ in range(_DEEPEST_CASE):
        folders = [inner for folder in folders for inner in subfolders(folder)]
        causes += [cause for it in folders if (cause := cause_in(it))]
    return {cause.case: cause for cause in sorted(causes, key=lambda it: it.at_ns)}


def cause_in(folder: Path) -> Cause | None:
    cause = read_if_sound(folder, CAUSE_NAME, Cause) if is_regular(folder / CAUSE_NAME) else None
    return cause if cause and is_moment(cause.at_ns) else None
