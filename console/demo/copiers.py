"""The demo's fault sweep, of a copier that has a bug."""

import sys
from pathlib import Path
from typing import Any

from console.base.documents import read_json
from console.base.files import json_bytes
from console.lab.candidates.freeze import packaged_files, write_files

EXAMPLE = Path(__file__).with_name("faults_example")
FOLDER = "copiers"


def write_example(lab_folder: Path) -> Path:
    """Gives the wrong copier's plan. The copy is made once, so that edits to it last."""
    folder, files = lab_folder / FOLDER, dict[str, Path | bytes]()
    for name, path in packaged_files(EXAMPLE).items():
        if not (folder / name).exists():
            files[name] = json_bytes(_on_this_python(path)) if path.suffix == ".json" else path
    write_files(folder, files)
    return folder / "apart.json"


def _on_this_python(path: Path) -> dict[str, Any]:
    """labdeck's own has the driver."""
    plan = read_json(path, dict[str, Any])
    for step in ("setup", "work"):
        plan[step]["argv"][0] = sys.executable
    return plan
