import hashlib
import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import console
from console.base.errors import BadInput, LabError
from console.base.hashing import sha256_file
from console.lab.candidates import candidate
from console.lab.candidates.candidate import check_candidate, load_candidate
from console.lab.candidates.freeze import freeze, freeze_packaged, write_files
from console.lab.candidates.listing import list_candidates
from console.lab.context import Lab
from console.system.programs import find_program
from tests.support.labs import kill_labdeck_at, run_labdeck

EXAMPLE = Path(console.__file__).parent / "demo/example"
FILES = {
    "pom.xml": b"<project/>",
    "src/main/java/A.java": b"class A {}",
    "src/main/resources/.hidden": b"h",
    "src/main/resources/说明.txt": b"c",
    "src/test/java/T.java": b"class T {}",
    "target/classes/A.class": b"compiled",
    "lib/one.jar": b"one",
    "lib/two.jar": b"two",
}


@pytest.fixture
def repo(tmp_path):
    write_files(tmp_path / "my 项目", FILES)
    return tmp_path / "my 项目"


@pytest.fixture
async def frozen(repo, tmp_path):
    classpath = (repo / "target/classes", repo / "lib/one.jar")
    return (await freeze(Lab(), repo=repo, output=tmp_path / "frozen", classpath=classpath)).path


def lab_with(folder, toml):
    (folder / "labdeck.toml").write_text(toml)
    return Lab(folder)


def batch_digest(manifest):
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()


def rewrite(path, **changes):
    content = json.loads(path.read_text()) | changes
    path.unlink()
    path.write_text(json.dumps(content))


def test_the_command_needs_no_config_and_takes_paths_either_way(repo, tmp_path):
    done = run_labdeck(
        *("freeze", "--classpath", "lib/two.jar", "target/classes", "--repo", repo, "--json"),
        *("--classpath=lib/one.jar", "lib/two.jar", "--output", tmp_path / "new/out"),
        cwd=repo,
    )
    folder = tmp_path / "new/out"
    assert done.json["path"] == str(folder / "candidate.json")
    text = (folder / "candidate.json").read_text()
    recorded = json.loads(text)
    assert text == json.dumps(recorded, indent=2, sort_keys=True) + "\n"
    assert recorded["classpath"] == [str(folder / f"classpath-{i}.jar") for i in range(4)]
    assert [Path(recorded["classpath"][i]).read_bytes() for i in (0, 2)] == [b"two", b"one"]
    assert zipfile.ZipFile(recorded["classpath"][1]).namelist() == ["A.class"]
    assert recorded["artifacts"] == {
        it.name: sha256_file(it) for it in folder.iterdir() if it.name != "candidate.json"
    }
    manifest = {it: sha256_file(repo / it) for it in FILES if it.startswith(("src", "pom"))}
    assert recorded["source_manifest"] == manifest
    assert recorded["source_sha256"] == batch_digest(manifest)
    tests = {"src/test/java/T.java": manifest.pop("src/test/java/T.java")}
    assert recorded["test_sha256"] == batch_digest(tests)
    assert recorded["production_sha256"] == batch_digest(manifest)
    assert not any(it.stat().st_mode & 0o222 for it in folder.glob("c*"))


async def test_the_batch_tools_project_freezes_to_their_digests(shared, tmp_path, monkeypatch):
    theirs = load_candidate(shared / "cases/batch-tools/candidate")
    check_candidate(theirs)
    repo = tmp_path / "repo"
    shutil.unpack_archive(theirs.folder / "source.zip", repo)
    write_files(repo, {"project/target/junk": b"", "docs/notes": b""})
    export = "server/target/streams/test/fullClasspath/_global/streams/export"
    # Their build is not among the files that they froze, so a script plays its part.
    sbt = f"""#!/bin/sh
printf '%s\\n' "$@" "$JAVA_HOME"; mkdir -p {Path(export).parent}
echo '{":".join(map(str, theirs.classpath))}' > {export}"""
    write_files(tmp_path, {"bin/sbt": sbt.encode()})
    (tmp_path / "bin/sbt").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")

    ours = load_candidate((await freeze(Lab(), repo=repo, output=tmp_path / "out")).path)

    for key in ("source_manifest", "source_sha256", "test_sha256", "production_sha256"):
        assert getattr(ours.recorded, key) == getattr(theirs.recorded, key)
    assert list(map(sha256_file, ours.classpath)) == list(map(sha256_file, theirs.classpath))
    members = [zipfile.ZipFile(it.folder / "source.zip").namelist() for it in (ours, theirs)]
    assert members[0] == members[1]
    *tasks, java_home = (tmp_path / "out-build/build.log").read_text().splitlines()
    assert tasks == ["project pekko-server", "Test / compile", "Test / fullClasspath"]
    assert Path(java_home, "bin/javac").exists()


@pytest.mark.parametrize("step", ["link:candidate.json", "rename:out"])
def test_a_killed_freeze_leaves_no_candidate_and_can_be_repeated(repo, step):
    words = ["freeze", "--classpath", "lib/one.jar", "--output", "out"]
    kill_labdeck_at(step, *words, cwd=repo)
    assert not (repo / "out").exists()
    assert run_labdeck(*words, cwd=repo).returncode == 0
    check_candidate(load_candidate(repo / "out"))


def test_a_copied_candidate_runs_the_jars_that_were_checked(frozen, tmp_path):
    copy = load_candidate(Path(shutil.copytree(frozen.parent, tmp_path / "copy")))
    shutil.rmtree(frozen.parent)
    check_candidate(copy)
    assert copy.classpath == (tmp_path / "copy/classpath-0.jar", tmp_path / "copy/classpath-1.jar")


@pytest.mark.parametrize("name", ["classpath-1.jar", "source.zip", "candidate.json"])
def test_a_changed_or_missing_file_is_named(frozen, name):
    candidate, path = load_candidate(frozen), frozen.with_name(name)
    path.chmod(0o644)
    path.write_bytes(path.read_bytes() + b" ")
    with pytest.raises(BadInput, match=f"{name} does not have its recorded digest"):
        check_candidate(candidate)
    path.unlink()
    with pytest.raises(BadInput, match=f"{name} is missing"):
        check_candidate(candidate)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"source_sha256": "0" * 64}, "source_sha256 is not the digest"),
        ({"test_sha256": "0" * 64}, "test_sha256 is not the digest"),
        ({"production_sha256": "0" * 64}, "production_sha256 is not the digest"),
        ({"source_manifest": {}}, "disagree about lib/two.jar"),
        ({"classpath": ["/elsewhere/unchecked.jar"]}, "'unchecked.jar' has no digest"),
        ({"artifacts": {"../outside": "0" * 64}}, "not a plain file name"),
        ({"version": 2}, "cannot read that format version"),
    ],
)
def test_a_candidate_json_that_does_not_tell_the_truth_is_refused(frozen, changes, message):
    rewrite(frozen, **changes)
    with pytest.raises(BadInput, match=message):
        check_candidate(load_candidate(frozen))


def test_a_source_zip_past_the_limit_is_not_unpacked(frozen, monkeypatch):
    monkeypatch.setattr(candidate, "MAX_SOURCE_BYTES", 8)
    with pytest.raises(BadInput, match="unpacks to more than"):
        check_candidate(load_candidate(frozen))


async def test_the_config_overrides_sources_and_build(repo, tmp_path):
    write_files(repo, {"common/src/test/U.java": b"u"})
    lab = lab_with(
        tmp_path,
        """[freeze]
        sources = ["common/src/", "./src/main"]
        build = ["sh", "-c", "echo lib/one.jar:never/made > cp.txt"]
        classpath_file = "cp.txt"
        """,
    )
    candidate = load_candidate((await freeze(lab, repo=repo)).path)
    check_candidate(candidate)
    assert candidate.folder.parent == tmp_path / "output"
    assert [it.read_bytes() for it in candidate.classpath] == [b"one"]
    assert "src/test/java/T.java" not in candidate.recorded.source_manifest
    tests = {"common/src/test/U.java": hashlib.sha256(b"u").hexdigest()}
    assert candidate.recorded.test_sha256 == batch_digest(tests)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        ("echo '[ERROR] no such symbol'; echo bye; exit 3", r"(?s)exited with 3.*no such symbol$"),
        ("true", "did not write its classpath"),
        ("echo lib/gone.jar > cp.txt", "gone.jar: on the classpath"),
        ("echo lib/one.jar > cp.txt; echo more >> pom.xml", "pom.xml changed during the freeze"),
        ("echo lib/one.jar > cp.txt; touch src/New.java", "New.java changed during the freeze"),
    ],
)
async def test_a_bad_build_leaves_only_its_log(repo, tmp_path, build, message):
    lab = lab_with(
        tmp_path, f'freeze.build = ["sh", "-c", "{build}"]\nfreeze.classpath_file="cp.txt"'
    )
    with pytest.raises(LabError, match=message):
        await freeze(lab, repo=repo, output=tmp_path / "output/new")
    assert [it.name for it in (tmp_path / "output").iterdir()] == ["new-build"]


@pytest.mark.parametrize(
    ("output", "toml", "message"),
    [
        ("lib", "", "already exists"),
        ("target/classes/out", "", "which is being frozen"),
        ("a:b", "", "colon"),
        ("out", "freeze.sources = ['scr']", "names scr, which is not in"),
        ("out", "freeze.sources = ['../x']", "must be a path inside the repo"),
    ],
)
async def test_bad_input_is_named(repo, tmp_path, output, toml, message):
    classes = (repo / "target/classes",)
    with pytest.raises(BadInput, match=message):
        await freeze(lab_with(tmp_path, toml), repo=repo, output=repo / output, classpath=classes)


async def test_linked_sources_are_frozen_but_a_loop_is_left_out(repo, tmp_path):
    (repo / "src/linked").symlink_to(repo / "lib")
    os.utime(repo / "pom.xml", (0, 0))  # Older than a zip can say.
    row = await freeze(Lab(), repo=repo, output=tmp_path / "one", classpath=(repo / "lib",))
    assert "src/linked/one.jar" in load_candidate(row.path).recorded.source_manifest
    (repo / "src/loop").symlink_to(repo / "src")
    row = await freeze(Lab(), repo=repo, output=tmp_path / "two", classpath=(repo / "lib",))
    assert row.left_out["src/loop"] == "link that leaves the source"


@pytest.mark.slow
async def test_maven_modules_are_built_and_run(tmp_path):
    def pom(name, more=""):
        parent = "<groupId>example</groupId><artifactId>bank</artifactId><version>1</version>"
        head = f"<modelVersion>4.0.0</modelVersion><parent>{parent}</parent>"
        return f"<project>{head}<artifactId>{name}</artifactId>{more}</project>".encode()

    modules = (
        "<packaging>pom</packaging><modules><module>lib</module><module>app</module></modules>"
    )
    on_lib = "<groupId>example</groupId><artifactId>lib</artifactId><version>1</version>"
    root = (EXAMPLE / "pom.xml").read_text().replace("<properties>", f"{modules}<properties>")
    app = "class App { public static void main(String[] a) { System.out.print(Lib.N); } }"
    repo = tmp_path / "two modules"
    files = {
        "pom.xml": root.encode(),
        "lib/pom.xml": pom("lib"),
        "lib/src/main/java/Lib.java": b"class Lib { static int N = 42; }",
        "app/pom.xml": pom(
            "app", f"<dependencies><dependency>{on_lib}</dependency></dependencies>"
        ),
        "app/src/test/java/App.java": app.encode(),
    }
    write_files(repo, files)
    candidate = load_candidate((await freeze(Lab(), repo=repo, output=tmp_path / "out")).path)
    shutil.rmtree(repo)
    assert candidate.recorded.source_manifest.keys() == files.keys()
    command = [await find_program(Lab(), "java"), "-cp", ":".join(map(str, candidate.classpath))]
    assert subprocess.check_output([*command, "App"]) == b"42"


async def test_a_packaged_project_is_built_again_only_when_its_files_change():
    async def built(note):
        seen = []
        extra = {"src/main/resources/note.txt": note}
        return await freeze_packaged(Lab(on_progress=seen.append), EXAMPLE, "test", extra), seen

    (first, _), (again, progress), (other, _) = (
        await built(b"1"),
        await built(b"1"),
        await built(b"2"),
    )
    assert first == again != other and not progress
    assert zipfile.ZipFile(load_candidate(other).classpath[1]).read("note.txt") == b"2"


async def test_candidates_are_listed_newest_first_from_everywhere(own_lab, repo, tmp_path, frozen):
    servers = own_lab(slots=0)
    shutil.copytree(frozen.parent, tmp_path / "batch/2026/work/candidate")
    write_files(tmp_path, {"batch/broken/candidate.json": b"{", f"{repo}/jobs.json": b"[]"})
    servers.configure(f"folders = ['{tmp_path}/batch', '{tmp_path}/absent']")
    lab, jars = servers.lab(), (repo / "lib/one.jar",)
    usual = await freeze(lab, repo=repo, classpath=jars)
    elsewhere = await freeze(lab, repo=repo, output=tmp_path / "elsewhere", classpath=jars)

    page = await list_candidates(lab)
    assert page.candidates[:2] == (elsewhere, usual) and page.total == 4
    assert (usual.jars, usual.repo, usual.jobs) == (1, repo, repo / "jobs.json")
    assert "not valid JSON" in page.candidates[2].fault
    assert (await list_candidates(lab, offset=3, limit=5)).candidates == page.candidates[3:]
    shutil.rmtree(tmp_path / "elsewhere")
    assert (await list_candidates(lab)).total == 3


@settings(max_examples=150)
@given(data=st.data())
def test_any_damage_to_source_zip_is_a_fault_or_leaves_the_sources_equal(tmp_path_factory, data):
    folder = tmp_path_factory.getbasetemp() / "damaged"
    if not folder.exists():
        write_files(folder, FILES)
        run_labdeck("freeze", "--classpath", "lib", "--output", "out", cwd=folder)
    content = bytearray((folder / "out/source.zip").read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    (folder / "damaged.zip").write_bytes(content)
    recorded = load_candidate(folder / "out").recorded
    if not list(candidate.source_faults(recorded, folder / "damaged.zip")):
        with zipfile.ZipFile(folder / "damaged.zip") as archive:
            assert all(archive.read(name) == FILES[name] for name in recorded.source_manifest)
