"""What was diagnosed in a run, a bundle or a recording."""

from console.base.errors import BadInput
from console.base.files import expanded, is_regular
from console.batch.bundles import bundle_mark
from console.evidence.diagnoses import episodes, saved_diagnoses
from console.lab.actions.registry import query
from console.lab.context import Lab
from console.runs.summary import bundle_of, find_run, run_folder
from console.watch.recording.reader import Recording
from console.watch.recording.writer import RECORDING_NAME
from console.watch.snapshot import Diagnosis, Gap
from probes.records import Record


class Explanation(Record):
    diagnoses: tuple[Diagnosis, ...]
    unknown: tuple[Gap, ...]
    """What could not be read, and so may hide a cause."""


@query
async def explain_saved(lab: Lab, *, target: str) -> Explanation | None:
    """`target` is a run, or the path of a bundle or recording. None if it is a slot."""
    if lab.has_pool and any(slot.id == target for slot in lab.pool.slots):
        return None
    path = expanded(target)
    if path.is_file():
        return Explanation(episodes(Recording(path)), ())
    if path.is_dir():
        if not bundle_mark([it.name for it in path.iterdir() if is_regular(it)]):
            raise BadInput(f"{path}: not a bundle")
        return Explanation(saved_diagnoses(path), ())
    if "/" in target or not lab.has_pool:
        raise BadInput(f"{target}: no such bundle or recording")
    status = find_run(lab.pool, target).status
    folder, is_open = bundle_of(status), status.state != "ended"
    recording = run_folder(lab.pool, status.id) / RECORDING_NAME if is_open else None
    return Explanation(saved_diagnoses(folder, recording), ())
