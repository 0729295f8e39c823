"""Snapshots and command-suite bundles, made without servers through labdeck's own writers."""

import json
import shutil
import tempfile
import zipfile
from pathlib import Path

from console.base.files import json_bytes
from console.base.hashing import sha256_bytes, sha256_file
from console.evidence.bundle import Header, LeaseUse, Outcome, close_bundle, publish_case
from console.lab.candidates.candidate import source_digests
from console.suites.command.judge import judge
from console.watch.recording.writer import Recorder
from console.watch.snapshot import CaseStatus, RunStatus, ServerStatus, SlotStatus, Snapshot, Worker
from probes.records import Session

START_NS = 1_800_000_000_123_456_789
SECOND = 10**9


def snapshot(second, *, statements=(), pids=(), cases=None, state="running", server="watched"):
    """Slot `a` at a moment. `cases` maps names to states."""
    sessions = tuple(
        Session("a/source", number, "lab", "127.0.0.1:1", None, "Query", 0, None, text, None)
        for number, text in enumerate(statements)
    )
    lines = tuple(CaseStatus(name, now) for name, now in (cases or {}).items())
    return Snapshot(
        version=1,
        host="lab",
        taken_ns=START_NS + round(second * SECOND),
        slots=(SlotStatus("a", state, "Because.", None),),
        servers=(ServerStatus("a/source", "127.0.0.1:15000", server, slot="a"),),
        sessions=sessions,
        workers=tuple(Worker(pid, "jvm", pid << 20, slot="a") for pid in pids),
        unknown=(),
        runs=(RunStatus("r1", "command", "ann", "running", "/r1", START_NS, cases=lines),),
    )


def record(path, snapshots, **options):
    with Recorder(path, **options) as recorder:
        for each in snapshots:
            recorder.add(each)
    return recorder


def write_candidate(folder, sources):
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / "source.zip", "w") as archive:
        for name, text in sources.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    manifest = {name: sha256_bytes(text.encode()) for name, text in sources.items()}
    document = {
        "artifacts": {"source.zip": sha256_file(folder / "source.zip")},
        "classpath": [],
        "source_manifest": manifest,
        **source_digests(manifest, ["server/src/test"]),
    }
    (folder / "candidate.json").write_bytes(json_bytes(document))
    return sha256_file(folder / "candidate.json")


def make_bundle(
    folder, exit_codes=None, *, files=None, snapshots=(), sources=None, lease=None, close=True
):
    """Each job takes two seconds on slot `a`, and leaves `files`: bytes, or a path to move in."""
    folder.mkdir(parents=True)
    exit_codes, results, cases = exit_codes or {"smoke": 0}, [], []
    header = Header(1, "r1", "command", "ann", START_NS, {"jobs": "jobs.json"}, {"python": "3.11"})
    digest = write_candidate(folder / "candidate", sources or {"build.sbt": "name := 1"})
    plan = {"assignments": {"a": list(exit_codes)}, "candidate_sha256": digest}
    for number, (name, code) in enumerate(exit_codes.items()):
        started_ns = START_NS + 2 * number * SECOND
        times = {"started_ns": started_ns, "finished_ns": started_ns + 2 * SECOND}
        result = {"case_id": name, "slot": "a", "exit_code": code, "candidate_sha256": digest}
        results.append(_publish_job(folder / f"{name}-a", result | times, files or {}))
        cases.append(CaseStatus(name, "failed" if code else "done", slot="a", **times))
    index = {"candidate_sha256": digest, "results": results}
    for name, value in {"run.json": header, "plan.json": plan, "index.json": index}.items():
        (folder / name).write_bytes(json_bytes(value))
    if snapshots:
        record(folder / "snapshots.rec", snapshots)
    end_ns = cases[-1].finished_ns
    lease = lease or LeaseUse("0123456789ab", "released", START_NS, end_ns, end_ns)
    if close:
        close_bundle(folder, judge, Outcome("finished", end_ns, tuple(cases), {"a": lease}, (), ()))
    return folder


def _publish_job(target, result, files):
    with tempfile.TemporaryDirectory(dir=target.parent.parent) as staging:
        for name, content in {"runner.log": b"done\n", **files}.items():
            path = Path(staging, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(content, path) if isinstance(content, Path) else path.write_bytes(content)
        publish_case(
            target, Path(staging), {}, lambda it: {"result.json": result | {"evidence_files": it}}
        )
    return read(target / "result.json")


def as_batch_attempt(folder):
    """Strip a bundle to what the batch job runner writes. Its candidate goes beside it."""
    (folder / "candidate").rename(folder.with_name(f"{folder.name}-candidate"))
    for name in ("run.json", "manifest.json"):
        (folder / name).unlink()
    return folder


def read(path):
    return json.loads(path.read_text())


def edit(path, **changes):
    path.write_bytes(json_bytes(read(path) | changes))
