"""Whatever holds snapshots, as a tape."""

from pathlib import Path

from console.base.errors import BadInput
from console.base.files import is_regular
from console.batch.bundles import RESOURCES_NAME
from console.watch.recording.batch_tape import resources_tape
from console.watch.recording.reader import Recording
from console.watch.recording.tape import Tape
from console.watch.recording.writer import RECORDING_NAME

NOTHING_TO_REPLAY = f"nothing to replay: it has no {RECORDING_NAME} or {RESOURCES_NAME}"


def open_tape(path: Path) -> Tape:
    """Open a recording, a `resources.json`, or the folder of a bundle or case that has either."""
    if not (files := tape_files(path) if path.is_dir() else [path]):
        raise BadInput(f"{path}: {NOTHING_TO_REPLAY}")
    return resources_tape(files) if files[0].suffix.lower() == ".json" else Recording(files[0])


def tape_files(folder: Path) -> list[Path]:
    if is_regular(folder / RECORDING_NAME):
        return [folder / RECORDING_NAME]
    folders = [folder, *(it for it in folder.iterdir() if it.is_dir() and not it.is_symlink())]
    return [it / RESOURCES_NAME for it in folders if is_regular(it / RESOURCES_NAME)]
