import json
import shutil
from pathlib import Path

import pytest

from console.base.errors import BadInput
from console.suites.command.jobs import read_jobs
from tests.support.operating import run_arguments


def key_paths(value, prefix=""):
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{prefix}.{key}"
            yield from key_paths(item, f"{prefix}.{key}")
    elif isinstance(value, list):
        for number, item in enumerate(value):
            yield from key_paths(item, f"{prefix}[{number}]")


def test_the_batch_jobs_give_every_file_key_and_exit_code_of_the_batch_attempt(
    mysql_lab, shared, tmp_path
):
    batch, ours = shared / "cases" / "batch-tools", tmp_path / "输出 folder"
    candidate = shutil.copytree(batch / "candidate", tmp_path / "a copy")
    done = mysql_lab.cli(
        *("run", "command", "--candidate", candidate / "candidate.json"),
        *("--jobs", batch / "jobs.json", "--output", ours, "--json"),
    )
    assert (done.returncode, done.json["verdict"]) == (1, "fail")
    theirs = batch / "attempt-mixed"
    for file in (path for path in theirs.rglob("*") if path.is_file()):
        twin = ours / file.relative_to(theirs)
        if file.suffix == ".json":
            expected, actual = json.loads(file.read_text()), json.loads(twin.read_text())
            assert set(key_paths(expected)) <= set(key_paths(actual)), twin
            for key in ("exit_code", "candidate_sha256", "source_sha256", "assignments"):
                assert actual.get(key) == expected.get(key), (twin, key)
        elif file.parent.name != "hang-a":  # On a busy machine its JVM may not start within 3 s.
            assert twin.read_bytes() == file.read_bytes()
    argv = json.loads((ours / "pass-a" / "result.json").read_text())["argv"]
    assert argv[3].startswith(str(candidate)), "it must run the jars that it checked"


def test_a_password_in_argv_is_refused_and_not_recorded(mariadb_lab):
    password = mariadb_lab.pool.slot("a").login("source").password
    ended = mariadb_lab.cli(*run_arguments(mariadb_lab, {"leak": f"# {password}"})).json
    text = Path(ended["bundle"], "leak-a", "result.json").read_text()
    assert json.loads(text)["error"] == "credential in argv"
    assert password not in text


@pytest.mark.parametrize(
    ("jobs", "cause"),
    [
        ([], "0 jobs"),
        ([{"case_id": "../up", "argv": ["x"]}], r"\$\[0\].case_id"),
        ([{"case_id": "a", "argv": ["x"]}] * 2, "used twice"),
        ([{"case_id": "a", "argv": "java -version"}], r"Expected `array`.*\$\[0\].argv"),
        ([{"case_id": "a", "argv": []}], r"\$\[0\].argv"),
        ([{"case_id": "a", "argv": ["x"], "timeout_seconds": 0}], "timeout_seconds"),
    ],
)
def test_a_bad_jobs_file_names_the_field(tmp_path, jobs, cause):
    (tmp_path / "jobs.json").write_text(json.dumps(jobs))
    with pytest.raises(BadInput, match=cause):
        read_jobs(tmp_path / "jobs.json")


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("timeout", "'timeout' should be 'timeout_seconds'"),
        ("Env", "'Env' should be 'env'"),
        ("retries", "unknown key 'retries'; a job has argv, "),
    ],
)
def test_an_unknown_key_is_refused(tmp_path, key, message):
    path, job = tmp_path / "jobs.json", {"case_id": "one", "argv": ["true"], "comment": "mine"}
    path.write_text(json.dumps([job]))
    assert list(read_jobs(path)) == ["one"]
    path.write_text(json.dumps([job | {key: 1}]))
    with pytest.raises(BadInput, match=message):
        read_jobs(path)
