"""Which files of a folder are frozen."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from console.base.errors import BadInput
from console.lab.candidates import selection
from console.lab.candidates.candidate import check_candidate, load_candidate
from console.lab.candidates.freeze import freeze, freeze_for_run
from console.lab.context import Lab
from tests.support.labs import run_labdeck
from tests.support.projects import job, project
from tests.support.waiting import finish

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nabc\n"


def git(folder, *words):
    who = ("-c", "user.name=Tester", "-c", "user.email=tester@example.org")
    return subprocess.check_output(["git", *who, *words], cwd=folder, text=True).strip()


def frozen(folder, lab=None):
    parent = folder.parent / "candidates"
    return finish(freeze_for_run(lab or Lab(), folder, needs_classpath=False, parent=parent))


@pytest.fixture
def folder(tmp_path):
    return project(tmp_path / "my 项目", {"run.sh": "#!/bin/sh\n"})


def test_what_is_not_source_is_left_out_and_listed(folder, tmp_path):
    kept = {
        ".gitignore": "\ufeff*.log\r\n/data/\r\n!keep.log\r\n",
        **dict.fromkeys(("keep.log", "lib/data/a", ".env.example", "id_rsa.pub", "pom.xml"), ""),
        **dict.fromkeys(("src/com/target/A.java", "src/com/build/B.java", "ca.pem"), ""),
        "lib/.gitignore": "!lib.log\nscratch\n",
        "lib/lib.log": "",
        "jobs.json": [job("plain", "true")],
    }
    others = {
        "ignored": ("a.log", "data/a", "lib/scratch"),
        "environment": ("env3/pyvenv.cfg", "node_modules/a"),
        "build output": ("target/classes/A.class", "lib/__pycache__/a.pyc"),
        "private": (".env", ".env.local", "lib/tls.key", "id_ed25519", ".aws/credentials"),
    }
    project(folder, kept | {name: "" for names in others.values() for name in names})
    project(folder, {"deploy": KEY, "ci.json": [job("a", "true", env={"A": "b"})]})
    project(tmp_path, {"outside": ""})
    links = {"out": "../outside", "to-env": ".env", "broken": "nothing", "alias": "run.sh"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe")

    recorded = frozen(folder).recorded
    assert recorded.source_manifest.keys() == {"run.sh", "alias", *kept}
    assert recorded.left_out == {
        **dict.fromkeys(("a.log", "data/", "lib/scratch"), "ignored"),
        **dict.fromkeys(("env3/", "node_modules/"), "environment"),
        **dict.fromkeys(("target/", "lib/__pycache__/"), "build output"),
        **dict.fromkeys((*others["private"][:-1], ".aws/", "deploy"), "private"),
        **dict.fromkeys(("out", "to-env", "broken"), "link that leaves the source"),
        "ci.json": "holds env values",
        "pipe": "not a regular file",
    }
    assert recorded.git is None


def test_git_gives_the_commit_its_own_ignores_and_what_it_tracks(tmp_path):
    files = {"pyproject.toml": "", "build/make.sh": "", "kept.log": "", "logs/kept": "", ".env": ""}
    folder = project(tmp_path / "repo" / "part", files)
    git(folder.parent, "init", "-q")
    git(folder, "add", ".")
    project(folder.parent, {".gitignore": "*.log\nlogs\ncandidates", "elsewhere": ""})
    git(folder, "commit", "-qm", "First")
    project(folder, {"new.log": "", "logs/new": "", "build/out.bin": ""})

    clean = frozen(folder).recorded
    assert clean.source_manifest.keys() == files.keys() - {".env"}
    assert (clean.git.commit, clean.git.dirty) == (git(folder, "rev-parse", "HEAD"), False)
    project(folder, {"untracked.py": ""})
    assert frozen(folder).recorded.git.dirty
    (folder / "untracked.py").unlink()
    project(folder, {"kept.log": "changed"})
    assert frozen(folder).recorded.git.dirty


def test_names_that_git_quotes_are_still_tracked_or_ignored(tmp_path):
    folder = project(tmp_path / "repo", {'5" 管.log': ""})
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "First")
    project(folder, {".git/info/exclude": "*.log\ncandidates", '6" 管.log': ""})
    recorded = frozen(folder).recorded
    assert (list(recorded.source_manifest), recorded.git.dirty) == (['5" 管.log'], False)


NAMES = ("a", "b.x", "d/a", "d/b.x", "d/e/a", "d/d/#a", "e/b.x")
SEGMENTS = st.sampled_from(["a", "d", "e", "*", "**", "*.x", "?", "[a-d]", "[!d]*", r"\#a", "#a"])
PATTERNS = st.lists(
    st.tuples(
        st.sampled_from(["", "", "!", "/", "!/"]),
        st.lists(SEGMENTS, min_size=1, max_size=3).map("/".join),
        st.sampled_from(["", "", "/", " "]),
    ).map("".join),
    max_size=4,
).map("\n".join)


@settings(max_examples=60)
@example(outer="e/\n!d", inner="")
@example(outer="d/**\n!d/a", inner="")
@example(outer="*\n!*/\n!*.x", inner="")
@given(outer=PATTERNS, inner=PATTERNS)
def test_a_folder_outside_git_is_ignored_as_git_would(tmp_path_factory, outer, inner):
    files = dict.fromkeys(NAMES, "") | {
        ".gitignore": f"{outer}\n!.gitignore",
        "d/.gitignore": inner,
    }
    folder = project(tmp_path_factory.mktemp("ignores") / "project", files)
    ours = frozen(folder).recorded.source_manifest.keys()
    git(folder, "init", "-q")
    assert ours == set(git(folder, "ls-files", "--others", "--exclude-standard").split())


def test_a_project_carries_its_own_settings(folder, tmp_path):
    own = '[freeze]\ninclude = ["data/*.csv", "test.key", "shared"]\nexclude = ["*.md"]'
    files = dict.fromkeys(("data/a.csv", "data/big.bin", "test.key", "notes.md"), "")
    project(folder, files | {".labdeck.toml": own, ".gitignore": "data"})
    (folder / "shared").symlink_to(project(tmp_path / "shared", {"lib.sh": ""}))
    lab = Lab(project(tmp_path / "lab", {"labdeck.toml": 'freeze.sources = ["server"]'}))
    recorded = frozen(folder, lab).recorded
    assert {"data/a.csv", "test.key", "shared/lib.sh"} <= recorded.source_manifest.keys()
    assert recorded.left_out == {"data/big.bin": "ignored", "notes.md": "excluded"}
    project(folder, {".labdeck.toml": "[freeze]\ninclued = []"})
    with pytest.raises(BadInput, match=r"\.labdeck\.toml: .*`inclued`"):
        frozen(folder)


@pytest.mark.parametrize("pattern", ["src/**.py", "./"])
def test_an_include_that_is_no_pattern_is_refused_by_name(folder, pattern):
    project(folder, {".labdeck.toml": f"freeze.include = ['{pattern}']"})
    with pytest.raises(BadInput, match=r"freeze\.include: "):
        frozen(folder)


def test_a_name_that_starts_with_a_tilde_need_not_be_a_home(tmp_path, monkeypatch):
    monkeypatch.chdir(project(tmp_path / "here", {"~$nobody/job.sh": ""}))
    made = finish(freeze(Lab(), repo=Path("~$nobody"), output=Path("~$frozen")))
    assert (made.files, made.path.parent) == (1, Path("~$frozen").resolve())


def test_a_home_a_lab_and_a_huge_folder_are_refused(folder, own_lab, monkeypatch):
    lab = own_lab(slots=0)
    with pytest.raises(BadInput, match="a lab's own folder"):
        frozen(lab.folder)
    project(folder, {"dump/rows": "x" * (1 << 20), ".labdeck.toml": "freeze.max_mib = 1"})
    with pytest.raises(BadInput, match=r"too big to freeze.*1 MiB, most of it in dump"):
        frozen(folder)
    monkeypatch.setattr(selection, "MAX_FILES", 1)
    with pytest.raises(BadInput, match="over 1 files"):
        frozen(folder)
    for home in (folder, folder / "dump"):
        monkeypatch.setenv("HOME", str(home))
        with pytest.raises(BadInput, match="your home folder"):
            frozen(folder)


def test_an_unchanged_folder_is_frozen_once_and_a_damaged_copy_is_replaced(folder):
    first = frozen(folder)
    os.utime(folder / "run.sh", (1e9, 1e9))
    assert frozen(folder) == first
    (first.folder / "source.zip").write_bytes(b"damaged")
    check_candidate(frozen(folder))
    (folder / "run.sh").chmod(0o644)
    assert frozen(folder).path != first.path


async def test_unchanged_jars_are_stored_once_and_a_damaged_one_is_not_shared(folder, tmp_path):
    project(tmp_path, {"a.jar": "jar", "classes/A.class": "class"})

    async def jars(name):
        built = (tmp_path / "a.jar", tmp_path / "classes")
        row = await freeze(Lab(), repo=folder, output=tmp_path / "out" / name, classpath=built)
        check_candidate(candidate := load_candidate(row.path))
        return candidate.classpath

    first, second = await jars("first"), await jars("second")
    assert all(map(os.path.samefile, first, second))
    shutil.rmtree(tmp_path / "out" / "first")
    second[0].chmod(0o644)
    second[0].write_text("damaged")
    assert (await jars("third"))[0].read_text() == "jar"


def test_freeze_says_what_it_left_out_and_passes_over_its_own_output(folder):
    project(folder, {".env": ""})
    first, second = (run_labdeck("freeze", cwd=folder).stdout for _ in range(2))
    assert "Left out: .env (private)" in first
    assert first.split()[2] == second.split()[2] and "(1 file, " in second
