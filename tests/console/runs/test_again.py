"""The edit loop: some cases, many times, and again."""

import shutil

import pytest

from tests.support.labs import run_labdeck
from tests.support.projects import job, project

RUN = ("run", "command", "--json")


@pytest.fixture
def folder(tmp_path_factory):
    jobs = [job("good", "true"), job("bad", "{source}/check.sh"), job("other", "true")]
    files = {"check.sh": "#!/bin/sh\nexit 1\n", "jobs.json": jobs}
    return project(tmp_path_factory.mktemp("checkout") / "shop", files)


def verdicts(done):
    cases = run_labdeck("verify", done.json["bundle"], "--json").json["cases"]
    return {case["name"]: case["verdict"] for case in cases}


def test_a_rerun_runs_what_was_frozen_until_it_refreezes(mariadb_lab, folder):
    lab = mariadb_lab
    first = lab.cli(*RUN, "--jobs", "jobs.json", "--name", "stock race", cwd=folder)
    short = first.json["run"][-4:]
    project(folder, {"check.sh": "#!/bin/sh\n", "jobs.json": [job("bad", "{source}/check.sh")]})
    assert verdicts(lab.cli("rerun", short, "--json")) == verdicts(first)
    assert verdicts(lab.cli("rerun", short, "--failed", "--json")) == {"bad": "fail"}

    shutil.rmtree(lab.folder / "output/candidates")
    assert "add --refreeze" in lab.cli("rerun", short).stderr
    mended = lab.cli("rerun", short, "--failed", "--refreeze", "--json")
    assert (mended.returncode, verdicts(mended)) == (0, {"bad": "pass"})
    assert lab.cli("rerun", mended.json["run"], "--failed").returncode == 4
    assert [it["name"] for it in lab.cli("runs", "--json").json["runs"]] == ["stock race"] * 4


def test_repeats_take_no_extra_slot(mariadb_lab, folder):
    assert mariadb_lab.cli(*RUN, "--repeat", "2", "--", "true", cwd=folder).returncode == 0
    (run,) = mariadb_lab.cli("runs", "--json").json["runs"]
    assert len(run["slots"]) == 1


def test_repeats_give_each_cases_pass_rate(mariadb_lab, folder):
    mark = folder.with_name("mark")
    project(folder, {"check.sh": f"#!/bin/sh\nrm {mark} || ! touch {mark}\n"})
    words = (*RUN, "--jobs", "jobs.json", "--cases", "bad", "good", "--repeat", "3", "--slots", "a")
    done = mariadb_lab.cli(*words, cwd=folder)
    rates = {"good passed 3 of 3 times (100%)", "bad passed 1 of 3 times (33%)"}
    assert rates <= set(done.json["findings"])
    again = mariadb_lab.cli("rerun", done.json["run"], "--failed", "--slots", "a", "--json")
    assert verdicts(again) == {"bad-1": "pass", "bad-2": "fail", "bad-3": "pass"}
    assert "shop: jobs.json" in mariadb_lab.cli("runs").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "either a command after --"),
        (("--jobs", "jobs.json", "--", "true"), "either a command after --"),
        (("--jobs", "jobs.json", "--cases", "god"), "no job has the case id 'god'; there are good"),
        (("--jobs", "jobs.json", "--repeat", "334"), "the limit of 1000"),
        (("--repeat", "0", "--", "true"), "repeat"),
        (("--name", "a\nb", "--", "true"), "printable"),
        (("--", "java", "-cp", "{classpath}"), "no Maven, Gradle or sbt project"),
    ],
)
def test_bad_options_are_named_before_a_slot_is_taken(own_lab, folder, words, message):
    refused = own_lab(slots=0).cli(*RUN, *words, cwd=folder)
    assert refused.returncode == 2 and message in refused.json["error"]


def test_the_first_lab_is_the_default_from_any_folder_while_it_exists(tmp_path, folder):
    def init(name):
        return run_labdeck("init", tmp_path / name, "--slots", "0", "--json").json.get("is_default")

    assert run_labdeck("runs", cwd=folder).returncode == 2
    assert init("first") and not init("second")
    frozen = run_labdeck("freeze", "--json", cwd=folder).json["path"]
    assert frozen.startswith(str(tmp_path / "first"))
    shutil.rmtree(tmp_path / "first")
    assert init("second")


def test_a_commands_output_is_shown_as_it_runs(mariadb_lab, folder):
    script = r"printf '\033[31mred\033[0m %s\n' $LABDECK_SOURCE_PASSWORD; exit 7"
    done = mariadb_lab.cli("run", "command", "--", "sh", "-c", script, cwd=folder)
    assert done.returncode == 1 and done.stderr.count("sh: red [REDACTED]\n") == 1
