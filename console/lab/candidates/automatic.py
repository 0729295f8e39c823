"""Automatic candidates: those that runs freeze for themselves, named by what they hold."""

import os
import re
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from console.base.drafts import put_in_place
from console.base.errors import BadInput
from console.base.files import READ_ONLY, json_bytes, publish, remove_tree
from console.base.hashing import sha256_bytes
from console.base.locks import locked
from console.base.zips import files_in, open_zip
from console.lab.candidates.candidate import (
    CANDIDATE_FILE,
    SOURCE_ZIP,
    Candidate,
    CandidateFile,
    check_candidate,
    load_candidate,
)
from console.lab.context import Lab


def automatic_folder(lab: Lab) -> Path:
    return lab.output_root / "candidates"


def keep_automatic(draft: Path, recorded: CandidateFile, parent: Path) -> Candidate:
    """Put a draft that lacks only candidate.json in its place, unless an equal one is there."""
    project = re.sub(r"[^\w-]+", "-", Path(recorded.repo or "").name)[:40].strip("-") or "project"
    folder = parent / f"{project}-{_identity(draft, recorded)[:12]}"
    with locked(parent / ".lock"):
        with suppress(BadInput):
            check_candidate(kept := load_candidate(folder))
            os.utime(kept.path)  # It is the newest again, for listing and pruning.
            return kept
        remove_tree(folder)
        jars = tuple(str(folder / Path(it).name) for it in recorded.classpath)
        placed = replace(recorded, classpath=jars, automatic=True)
        publish(draft / CANDIDATE_FILE, json_bytes(placed), READ_ONLY)
        put_in_place(draft, folder)
    return load_candidate(folder)


def _identity(draft: Path, recorded: CandidateFile) -> str:
    """Of all that a run can tell apart: not the files' times, but their modes."""
    with open_zip(draft / SOURCE_ZIP) as archive:
        modes = [member.external_attr >> 16 for member in files_in(archive)]
    jars = {name: digest for name, digest in recorded.artifacts.items() if name != SOURCE_ZIP}
    # Each run may leave a report or a bundle behind, which must not make the next one differ.
    left_out = {
        name: why for name, why in (recorded.left_out or {}).items() if why == "environment"
    }
    timeless = replace(recorded, artifacts=jars, created_ns=None, left_out=left_out)
    return sha256_bytes(json_bytes([timeless, modes]))
