"""Fault plans for the test copiers, and their results."""

import json
import shutil
import sys
from pathlib import Path

from console.lab.candidates.candidate import load_candidate
from console.lab.candidates.freeze import freeze_packaged
from console.lab.context import Lab
from console.suites.capture.driving.launcher import WORKER_PROJECT
from tests.support.waiting import finish

COPIERS = Path(__file__).parents[1] / "console/suites/faults/copiers"


def worker_candidate():
    return load_candidate(finish(freeze_packaged(Lab(), WORKER_PROJECT, "capture-worker")))


def compared(*tables):
    pairs = [{"source": "shop.orders", "state": f"sink.{it}", "key": ["id"]} for it in tables]
    return {"compare": pairs}


def python(*words):
    return {"argv": [sys.executable, *map(str, words)]}


def write_plan(folder, *copiers, batches=1, **keys):
    """A project with the copiers and a plan, whose keys can be replaced."""
    project = shutil.copytree(COPIERS, folder / "project", dirs_exist_ok=True)
    plan = {
        "version": 1,
        "setup": python("copiers.py", "seed"),
        "work": python("copiers.py", batches, *copiers),
        "check": compared(*copiers),
        **keys,
    }
    (project / "plan.json").write_text(json.dumps(plan))
    return project / "plan.json"


def sweep(lab, plan, *arguments, **options):
    """The finished command, and each trial's `trial.json` with its `verdict` and `findings`."""
    done = lab.cli("run", "faults", "--plan", plan, "--json", *arguments, **options)
    assert "bundle" in done.json, done.json
    bundle = Path(done.json["bundle"])
    verified = lab.cli("verify", bundle, "--json")
    assert verified.returncode == done.returncode, verified.stdout
    files = {it.parent.name: json.loads(it.read_text()) for it in bundle.glob("*/trial.json")}
    return done, {it["name"]: files.get(it["name"], {}) | it for it in verified.json["cases"]}


def matrix(trials):
    """Each swept trial's outcome, by its row and its fault."""
    cells = (it["cell"] for it in trials.values() if it.get("cell"))
    return {(it["row"], it["column"]): it["outcome"] for it in cells}
