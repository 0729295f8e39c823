"""What runs is what was frozen."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from console.base.errors import BadInput
from console.base.files import entries_under
from console.lab.candidates.freeze import freeze_for_run
from console.lab.context import Lab
from console.runs.jobs import source_copy
from console.runs.jobs.program import Program, refuse_live_files
from console.runs.jobs.source_copy import SourceCopy
from tests.support.projects import FEW_PLUGINS, job, log_of, project
from tests.support.waiting import finish

RUN = ("run", "command", "--json")


@pytest.fixture
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("checkout") / "my 项目"


def test_a_script_runs_as_it_was_frozen_whatever_the_checkout_holds_now(mariadb_lab, folder):
    project(folder, {"soak.sh": "#!/bin/sh\nexit 1\n"})
    candidate = mariadb_lab.cli("freeze", "--repo", folder, "--json").json["path"]
    jobs = [{"case_id": "soak", "argv": ["./soak.sh"]}]
    project(folder, {"soak.sh": "#!/bin/sh\nexit 0\n", "jobs.json": jobs})
    words = (*RUN, "--candidate", candidate, "--jobs", "jobs.json")
    assert mariadb_lab.cli(*words, cwd=folder).json["findings"][0].endswith("exited with code 1")

    project(folder, {"jobs.json": [job("soak", f"'{folder}/soak.sh'")]})
    refused = mariadb_lab.cli(*words, cwd=folder)
    assert refused.returncode == 2 and refused.json["error"].endswith("write {source}/soak.sh")
    assert mariadb_lab.cli(*RUN, "--", "./soak.sh", cwd=folder).returncode == 0


def test_a_secret_with_a_brace_is_redacted_and_a_placeholders_path_is_not(mariadb_lab, folder):
    variables = {"DB_PASSWORD": "k9{Xq2vLm8zR", "TLS_KEY": "{source}/tls"}
    jobs = [job("says", 'echo "$DB_PASSWORD $TLS_KEY"', env=variables)]
    project(folder, {"tls": "", "jobs.json": jobs})
    log = log_of(mariadb_lab.cli(*RUN, "--jobs", "jobs.json", cwd=folder), "says")
    assert "Xq2vLm8zR" not in log and "/tls" in log


def test_jobs_get_env_cwd_the_slot_and_a_clean_copy_each(mariadb_lab, folder):
    variables = {"MODE": "a plain value", "API_TOKEN": "Zq8v-Lr3x-77Kp-w0Yd", "AT": "{source}/sub"}
    jobs = [
        job("spoil", "echo x > sub/data; rm gone; mkdir -p new/deep; chmod 500 new", cwd="."),
        job(
            "check",
            'cat data; ls ..; test "$AT" = "$PWD"; echo $API_TOKEN',
            cwd="sub",
            env=variables,
        ),
        job("usual", 'test "$PWD" = "$LABDECK_EVIDENCE" && env'),
        job("lost", "true", cwd="nowhere"),
    ]
    project(folder, {"sub/data": "frozen\n", "gone": "", "jobs.json": jobs})
    done = mariadb_lab.cli(*RUN, "--jobs", "jobs.json", cwd=folder)
    (finding,) = done.json["findings"]
    assert finding.startswith("lost: ") and "its cwd, nowhere, is not a folder" in finding
    assert log_of(done, "check") == "frozen\ngone\nsub\n[REDACTED]\n"
    assert (folder / "sub/data").read_text() == "frozen\n"

    told = dict(line.partition("=")[::2] for line in log_of(done, "usual").splitlines())
    slot = mariadb_lab.pool.slot("a")
    for role, server in (("SOURCE", slot.source), ("STATE", slot.state)):
        assert told[f"LABDECK_{role}_UUID"] == told[f"CAPTURE_EXPECT_{role}_UUID"] == server.uuid
        place = f"{told[f'LABDECK_{role}_HOST']}:{told[f'LABDECK_{role}_PORT']}/"
        assert place == f"127.0.0.1:{server.port}/"
        assert f"{told[f'LABDECK_{role}_USER']}:[REDACTED]@{place}" in told[f"LABDECK_{role}_URL"]
        assert told[f"LABDECK_{role}_JDBC_URL"].startswith(f"jdbc:mysql://{place}")
        assert told[f"LABDECK_{role}_PASSWORD"] == "[REDACTED]"
    assert told["CDC_LAB_EXCLUSIVE_LEASE"] == "exclusive-a0-b0-test-slot"

    bundle = Path(done.json["bundle"])
    with zipfile.ZipFile(bundle / "candidate/source.zip") as source:
        contents = [
            *map(source.read, source.namelist()),
            *map(Path.read_bytes, entries_under(bundle)),
        ]
    assert not any(b"a plain value" in it or b"Zq8v" in it for it in contents)
    assert not list(mariadb_lab.pool.state_folder.glob("runs/*/source"))


# As setuptools installs a package whose folder has another name.
FINDER = """
import sys, importlib.util
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "mapped":
            return importlib.util.spec_from_file_location(name, {!r})
sys.meta_path.append(Finder)
"""


def test_an_editable_install_in_the_projects_environment_imports_the_frozen_copy(
    mariadb_lab, folder
):
    modules = ("src/by_path.py", "lib/__init__.py", "lib/inner.py", "bin/tool")
    project(folder, dict.fromkeys(modules, "#!/bin/sh\nWORD = 'frozen'\n"))
    project(folder, {"bin/tool": "#!/bin/sh\necho frozen"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
    (packages,) = folder.glob(".venv/lib/*/site-packages")
    installed = {"finder.py": FINDER.format(f"{folder}/lib/__init__.py")}
    project(packages, installed | {"editable.pth": f"{folder}/src\nimport finder\n"})
    candidate = mariadb_lab.cli("freeze", "--repo", folder, "--json").json["path"]
    project(folder, dict.fromkeys(modules, "#!/bin/sh\nWORD = 'live'\n"))

    code = "import by_path, mapped.inner; print(by_path.WORD, mapped.WORD, mapped.inner.WORD)"
    python = folder / ".venv/bin/python"
    assert subprocess.check_output([python, "-c", code]) == b"live live live\n"
    jobs = [
        {"case_id": "absolute", "argv": [str(python), "-c", code]},
        {"case_id": "relative", "argv": [".venv/bin/python", "-c", code]},
        job("activated", f'. .venv/bin/activate; python -c "{code}"', cwd="{source}"),
        job("on-path", "echo $(tool) $(tool) $(tool)"),
        {"case_id": "not-activated", "argv": ["python3", "-c", code]},
    ]
    project(folder, {"jobs.json": jobs})
    done = mariadb_lab.cli(
        *(*RUN, "--candidate", candidate, "--jobs", folder / "jobs.json"),
        env={
            "PATH": f"{folder}/bin:{os.environ['PATH']}",
            "VIRTUAL_ENV": "",
            "CONDA_DEFAULT_ENV": "base",
        },
    )
    assert {log_of(done, it["case_id"]) for it in jobs} == {"frozen frozen frozen\n"}
    assert python.exists()

    active = {"PATH": f"{sys.prefix}/bin:{os.environ['PATH']}", "VIRTUAL_ENV": sys.prefix}
    other = mariadb_lab.cli(*RUN, "--", "sh", "-c", "command -v python3", cwd=folder, env=active)
    assert log_of(other, "sh") == f"{sys.prefix}/bin/python3\n"


def test_a_program_that_was_left_out_is_named_with_the_reason(mariadb_lab, folder):
    project(folder, {"mine/soak.sh": "#!/bin/sh\n", ".gitignore": "mine"})
    done = mariadb_lab.cli(*RUN, "--", "./mine/soak.sh", cwd=folder)
    assert done.json["verdict"] == "fail"
    assert "is not in the frozen source: mine/ was left out (ignored)" in done.json["findings"][0]


def test_a_pytest_that_may_have_imported_an_edit_does_not_pass(mariadb_lab, folder):
    test = "import word\ndef test_it(): assert word.WORD"
    project(folder, {"src/word.py": "WORD = 'frozen'", "test_word.py": test})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
    (packages,) = folder.glob(".venv/lib/*/site-packages")
    project(packages, {"editable.pth": f"{folder}/src\n{Path(pytest.__file__).parents[1]}\n"})
    words = (*RUN, "--", "sh", "-c", "PYTHONPATH=. .venv/bin/python -m pytest")
    first = mariadb_lab.cli(*words, cwd=folder, env=FEW_PLUGINS).json
    assert first["verdict"] == "pass"
    project(folder, {"src/word.py": "WORD = 'live'"})
    again = mariadb_lab.cli("rerun", first["run"], "--json", env=FEW_PLUGINS).json
    assert again["verdict"] == "evidence_incomplete" and "src/word.py" in again["findings"][0]


@pytest.mark.parametrize(
    ("program", "spelling"),
    [
        ({"argv": ["{live}/t.sh"]}, "{source}/t.sh"),
        ({"argv": ["sh", "-c", "cd '{live}' && ./t.sh"]}, "{source}"),
        ({"argv": ["java", "-cp", "/a.jar:{live}/lib/b.jar"]}, "{source}/lib/b.jar"),
        ({"argv": ["x", "--data={link}/rows.csv"]}, "{source}/rows.csv"),
        ({"argv": ["sh", "-c", "python ~/link/t.py"]}, "{source}/t.py"),
        ({"argv": ["x"], "cwd": "{live}/sub"}, "{source}/sub"),
        ({"argv": ["x"], "env": {"PYTHONPATH": "{live}/src"}}, "{source}/src"),
        ({"argv": ["{live}/.venv/../t.sh"]}, "{source}/t.sh"),
        ({"argv": ["{live}/.venv/bin/python", "{source}/t.py", "{live}-2/x", "http://a/b"]}, None),
    ],
)
def test_a_file_of_the_live_checkout_is_refused(folder, monkeypatch, program, spelling):
    project(folder, {".venv/pyvenv.cfg": ""})
    (link := folder.with_name("link")).symlink_to(folder)
    monkeypatch.setenv("HOME", str(folder.parent))
    text = json.dumps(program).replace("{live}", str(folder)).replace("{link}", str(link))
    programs = {"job a": Program(**json.loads(text))}
    if spelling is None:
        refuse_live_files(Lab(), folder, programs)
    else:
        with pytest.raises(BadInput) as refusal:
            refuse_live_files(Lab(), folder, programs)
        assert str(refusal.value).endswith(f"write {spelling}")


FILES = {"a": "1", "d/b": "#!2", "d/e/c": "3"}
MISCHIEF = st.tuples(
    st.sampled_from(
        [
            "rm -rf @",
            "printf 9 > @",
            "chmod 500 @",
            "rm -rf @; mkdir @",
            "mv @ moved",
            "touch @/new",
            "rm -rf @; ln -s ../../safe @",
            "cp -p @ t; printf 9 > @; touch -r t @",
        ]
    ),
    st.sampled_from(["a", "d", "d/b", "d/e", "d/e/c", "new", "$PWD"]),
)


def state_of(folder):
    return {
        str(it.relative_to(folder)): (it.lstat().st_mode, it.is_file() and it.read_text())
        for it in folder.rglob("*")
    }


@settings(max_examples=60)
@given(st.lists(st.lists(MISCHIEF, max_size=3), max_size=3), st.booleans())
def test_whatever_jobs_do_to_the_copy_the_next_finds_it_as_frozen(tmp_path_factory, jobs, looks):
    base = tmp_path_factory.mktemp("copy")
    repo = project(base / "repo", FILES)
    candidate = finish(freeze_for_run(Lab(), repo, needs_classpath=False, parent=base / "frozen"))
    copy = SourceCopy(candidate, base / "run" / "slot")
    copy.renew()
    frozen = state_of(copy.folder)
    assert frozen == state_of(repo)
    for steps in jobs:
        script = "; ".join(command.replace("@", name) for command, name in steps)
        subprocess.run(["sh", "-c", script], cwd=copy.folder, capture_output=True)
        if looks:
            list(copy.written(()))
        copy.renew()
        assert state_of(copy.folder) == frozen


def test_an_untouched_copy_is_not_unpacked_again(folder, tmp_path, monkeypatch):
    project(folder, FILES)
    candidate = finish(freeze_for_run(Lab(), folder, needs_classpath=False, parent=tmp_path))
    copy = SourceCopy(candidate, tmp_path / "copy")
    copy.renew()
    monkeypatch.delattr(source_copy, "open_zip")
    project(copy.folder, {"out/report.xml": ""})
    assert list(copy.written(())) == [copy.folder / "out/report.xml"]
    copy.renew()
    assert not (copy.folder / "out").exists()
