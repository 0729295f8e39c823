"""A stranger's bundle, read by the real commands under a cap on memory and processor time."""

import json
import os
import struct
import subprocess
import sys
import zipfile

import pytest
import zstandard

from console.base.files import json_bytes
from console.base.hashing import sha256_file
from console.lab.candidates.candidate import load_candidate, source_faults
from tests.support.bundles import as_batch_attempt, edit, make_bundle, snapshot, write_candidate

# It ends with 99 if the command starts a program, connects, opens a file under FORBIDDEN, or
# writes anywhere but under WRITABLE.
CONFINED = """
import os, resource, sys
from contextlib import suppress

with suppress(ValueError, OSError):  # macOS has no such cap.
    resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
forbidden, writable = os.environ["FORBIDDEN"], os.environ["WRITABLE"]
STARTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "socket.connect")

def hook(event, arguments):
    crossed = event in STARTS
    if event in ("open", "os.scandir", "os.listdir") and not isinstance(arguments[0], int):
        path = os.path.realpath(os.fsdecode(arguments[0] or "."))
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        crossed = path.startswith(forbidden) or (writes and not path.startswith(writable))
    if crossed:
        os.write(2, repr((event, arguments)).encode())
        os._exit(99)

from screens.entry.main import main
sys.addaudithook(hook)
main()
"""
RECORDING_HEADER = zstandard.compress(b'{"format":"labdeck-recording","version":1}\n')


@pytest.fixture
def confined(tmp_path):
    """Runs a command, and gives its exit code and all that it said."""

    def run(name, folder):
        output = ["--output", tmp_path / "out" / name] if name == "report" else []
        places = {"FORBIDDEN": tmp_path / "private", "WRITABLE": tmp_path / "out"}
        places["WRITABLE"].mkdir(exist_ok=True)
        done = subprocess.run(
            [sys.executable, "-B", "-c", CONFINED, name, folder, *output],
            env=os.environ | {key: str(path.resolve()) for key, path in places.items()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert "Traceback" not in done.stderr and "MemoryError" not in done.stdout, done
        return done.returncode, done.stdout + done.stderr

    return run


@pytest.fixture
def attempt(tmp_path):
    return as_batch_attempt(make_bundle(tmp_path / "attempt"))


def sparse(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as stream:
        stream.truncate(size)


def published(folder, *zips):
    index = [{"file": it.name, "sha256": sha256_file(it), "members": {}} for it in zips]
    (folder / "archive-index.json").write_bytes(json_bytes({"archives": index}))
    return folder


def zip_claiming(path, members, size):
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(members):
            archive.writestr(str(number), b"")
            archive.getinfo(str(number)).file_size = size
    return path


def test_the_confinement_notices_a_crossing(confined, tmp_path):
    assert confined("verify", make_bundle(tmp_path / "private" / "bundle"))[0] == 99


def test_nothing_outside_is_touched_whatever_a_bundle_names_or_links(confined, tmp_path):
    private = make_bundle(tmp_path / "private", snapshots=[snapshot(0)])
    attempt = as_batch_attempt(make_bundle(tmp_path / "attempt"))
    names = dict.fromkeys(["../../private/run.json", str(private / "run.json")], "0" * 64)
    edit(attempt / "smoke-a/result.json", evidence_files=names, argv=["touch", "x"])
    edit(attempt / "plan.json", assignments={"a": ["../private/smoke", f"{private}/smoke"]})
    (attempt / "smoke-a/latest").symlink_to(private)
    linked = make_bundle(tmp_path / "linked")
    for name in ("snapshots.rec", "index.json", "run.json"):
        (linked / name).unlink(missing_ok=True)
        (linked / name).symlink_to(private / name)
    (linked / "case").symlink_to(private / "smoke-a")
    for folder in (attempt, linked):
        codes = [confined(name, folder)[0] for name in ("verify", "report", "replay")]
        assert codes == [1, 0, 2]


@pytest.mark.parametrize(
    ("write", "code", "message"),
    [
        (lambda it: sparse(it, 65 << 30), 2, "past a bundle's limits"),
        (lambda it: sparse(it, 8 << 30), 3, "larger than the limit of 64 MiB"),
        (lambda it: it.write_text("[" * (8 << 20)), 3, "nested deeper than the limit"),
        (lambda it: it.write_text(f"[{'[],' * (20 << 20)}[]]"), 3, "limit of 4,000,000 values"),
    ],
    ids=["bundle", "file", "nesting", "values"],
)
def test_sizes_and_nesting(confined, attempt, write, code, message):
    write(attempt / "index.json")
    found, said = confined("verify", attempt)
    assert (found, message in said) == (code, True), said


def test_an_event_line_without_an_end(confined, tmp_path):
    sparse(tmp_path / "run/case/events.jsonl", 8 << 30)
    (tmp_path / "run/before.json").write_text('{"idle": true}')
    result = {"case": "case", "heartbeat_ms": 0, "witness": False}
    (tmp_path / "run/case/result.json").write_text(json.dumps(result))
    code, said = confined("verify", tmp_path / "run")
    assert (code, "events.jsonl: larger than the limit of 16 MiB" in said) == (3, True), said


def test_zips_that_only_together_unpack_past_the_limit(confined, tmp_path):
    zips = [zip_claiming(tmp_path / f"{name}.zip", 40, 1 << 30) for name in "ab"]
    code, said = confined("verify", published(tmp_path, *zips))
    assert (code, "unpack past the limit of 64 GiB" in said) == (2, True), said


def test_a_zip_with_millions_of_members(confined, tmp_path):
    whole = zip_claiming(tmp_path / "a.zip", 1, 0).read_bytes()
    start, end = whole.index(b"PK\1\2"), whole.index(b"PK\5\6")
    directory = whole[start:end] * 1_500_000
    ending = struct.pack("<4s4H2LH", b"PK\5\6", 0, 0, 1, 1, len(directory), start, 0)
    (tmp_path / "a.zip").write_bytes(whole[:start] + directory + ending)
    code, said = confined("verify", published(tmp_path, tmp_path / "a.zip"))
    assert (code, "its list of files passes the limit" in said) == (1, True), said


def test_a_source_zip_whose_method_unpacks_all_at_once_is_not_opened(tmp_path):
    source_zip = tmp_path / "candidate/source.zip"
    write_candidate(source_zip.parent, {"build.sbt": "name := 1"})
    with zipfile.ZipFile(source_zip, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("build.sbt", "name := 1")
    faults = source_faults(load_candidate(source_zip.parent).recorded, source_zip)
    assert list(faults) == ["source.zip cannot be read: build.sbt is neither stored nor deflated"]


def test_a_snapshot_line_of_a_gibibyte(confined, tmp_path):
    segment = zstandard.ZstdCompressor(level=1).compressobj()
    frame = b"".join(segment.compress(b" " * (1 << 20)) for _ in range(1024)) + segment.flush()
    (tmp_path / "snapshots.rec").write_bytes(RECORDING_HEADER + frame)
    code, said = confined("replay", tmp_path)
    assert (code, "damaged" in said) == (2, True), said


def test_many_resources_files_that_are_each_within_the_limit(confined, tmp_path):
    for number in range(3):
        sparse(tmp_path / f"case-{number}/resources.json", 15 << 20)
    code, said = confined("replay", tmp_path)
    assert (code, "pass the limit of 32 MiB" in said) == (2, True), said
