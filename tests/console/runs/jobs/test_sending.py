"""A project on a laptop, run on a lab behind a real sshd."""

import json
import os
import subprocess
import zipfile
from pathlib import Path

import pytest

from console.base.errors import LabError
from console.lab.candidates.candidate import check_candidate, load_candidate
from console.lab.candidates.freeze import freeze_for_run
from console.lab.candidates.listing import known_candidates
from console.lab.candidates.receiving import Member, begin_upload, finish_upload
from console.lab.context import Lab
from tests.support.labs import run_labdeck
from tests.support.projects import MENDED_SUMS, PYTEST, SUMS, job, laptop, log_of, project

RUN = ("run", "command", "--json")


@pytest.fixture
def rig(mariadb_lab, tmp_path_factory):
    with laptop(mariadb_lab, tmp_path_factory.mktemp("ssh")) as cli:
        yield cli


@pytest.fixture
def here(tmp_path_factory):
    return tmp_path_factory.mktemp("laptop") / "my 项目"


def test_a_failure_comes_home_and_its_fix_uploads_one_file(rig, here, mariadb_lab):
    project(here, SUMS | {"data.txt": os.urandom(200_000).hex(), ".env": "TOKEN=mine"})
    subprocess.run(["git", "init", "-q"], cwd=here, check=True)
    first = rig(*RUN, "--junit", "out.xml", "--", *PYTEST, cwd=here)
    assert (first.returncode, first.json["verdict"]) == (1, "fail"), first.stderr
    assert "Uploaded 3 files" in first.stderr
    assert "test_sums.test_two" in (here / "out.xml").read_text()
    assert Path(first.json["bundle"]).parent == here / "labdeck-runs"
    assert run_labdeck("verify", first.json["bundle"]).returncode == 1
    assert b"labdeck-runs" not in subprocess.check_output(["git", "status", "-s"], cwd=here)

    project(here, MENDED_SUMS)
    short = first.json["run"][-4:]
    again = rig("rerun", short, "--failed", "--refreeze", "--json", "--output", "mine", cwd=here)
    assert again.json["verdict"] == "pass", again.stderr
    assert "Uploaded 1 file " in again.stderr
    assert again.json["bundle"] == str(here / "mine")

    unchanged = rig(*RUN, "--", "true", cwd=here)
    assert "rig has every file already" in unchanged.stderr
    newest, _ = map(load_candidate, known_candidates(mariadb_lab.lab()))
    check_candidate(newest)
    assert newest.recorded.source_manifest.keys() == {*SUMS, "data.txt"}
    assert not list(newest.folder.parent.glob(".upload*"))


def test_a_script_keeps_its_mode_and_a_jobs_file_travels_with_its_jars(rig, here, mariadb_lab):
    settings = 'freeze = {build = ["sh", "-c", "echo lib/a.jar > cp"], classpath_file = "cp"}'
    jobs = [job("jars", "cat {classpath}; echo $WORD", env={"WORD": "from-env"})]
    files = {"soak.sh": "#!/bin/sh\necho $LABDECK_SOURCE_PORT", ".gitignore": "lib"}
    project(here, files | {"lib/a.jar": "jar ", ".labdeck.toml": settings, "jobs.json": jobs})
    port = mariadb_lab.pool.slot("a").source.port
    assert log_of(rig(*RUN, "--", "./soak.sh", cwd=here), "soak") == f"{port}\n"

    done = rig(*RUN, "--jobs", "jobs.json", cwd=here)
    assert log_of(done, "jars") == "jar from-env\n"
    assert "from-env" not in json.dumps(
        json.loads(Path(done.json["bundle"], "run.json").read_text())
    )
    project(here, {"soak.sh": "#!/bin/sh\n"})
    assert "Uploaded 1 file " in rig(*RUN, "--jobs", "jobs.json", cwd=here).stderr
    new, old, _ = map(load_candidate, known_candidates(mariadb_lab.lab()))
    assert new.classpath[0].samefile(old.classpath[0])


def test_a_live_file_is_refused_before_anything_is_sent(rig, here):
    project(here, {"soak.sh": "#!/bin/sh\n"})
    refused = rig(*RUN, "--", here / "soak.sh", cwd=here)
    assert refused.returncode == 2 and "write {source}/soak.sh" in refused.stderr
    assert rig(*RUN, "--readonly", "--", "./soak.sh", cwd=here).returncode == 4
    assert rig.sshd.logins == 0


async def test_a_file_that_changed_on_its_way_is_not_kept(own_lab, here, tmp_path):
    lab = own_lab(slots=0).lab()
    project(here, {"a.txt": "right"})
    frozen = await freeze_for_run(Lab(), here, needs_classpath=False, parent=tmp_path / "scratch")
    (digest,) = frozen.recorded.source_manifest.values()
    upload = await begin_upload(lab, jars=(), sources=(digest,))
    with zipfile.ZipFile(upload.path, "w") as pack:
        pack.writestr(digest, "wrong")
    members = (Member("a.txt", 0o644 << 16, (2026, 1, 1, 0, 0, 0)),)
    with pytest.raises(LabError, match="the upload is not whole"):
        await finish_upload(lab, upload=upload.id, recorded=frozen.recorded, members=members)
    assert known_candidates(lab) == []
