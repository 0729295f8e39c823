import csv
import json
import signal
from pathlib import Path

import psutil
import pytest

from console.demo import copiers
from console.demo.sandbox import EXAMPLE, MARK_VARIABLE
from console.lab.candidates.freeze import freeze_packaged
from console.lab.context import Lab
from console.lab.pool import load_pool
from console.runs.summary import run_ids
from probes.host.processes import started_with
from tests.support.labs import LABDECK, LabUnderTest, run_labdeck, server_program
from tests.support.terminal import Terminal
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "演示 lab"
    yield folder
    if (folder / "pool.json").exists():
        LabUnderTest(folder).destroy()


@pytest.fixture
def on_mariadb(tmp_path):
    """The environment of a user whose own config names MariaDB, which starts quickly."""
    config = tmp_path / "own.toml"
    config.write_text(f"programs.mysqld = '{server_program('mariadb')}'")
    return {"LABDECK_CONFIG": str(config)}


def left_running(folder):
    def works_there(process):
        return str(folder) in " ".join(
            [*(process.info["cmdline"] or ()), process.info["cwd"] or ""]
        )

    there = list(filter(works_there, psutil.process_iter(["cmdline", "cwd"])))
    return there + started_with({MARK_VARIABLE: str(folder)})


def assert_all_stopped(folder):
    assert not left_running(folder)
    pool = load_pool(folder / "pool.json")
    assert not list(pool.leases_folder.iterdir()) and not run_ids(pool, only_open=True)


def test_the_headless_demo_passes_every_suite_and_leaves_only_evidence(tmp_path):
    server_program("mysql")
    done = run_labdeck("demo", "--headless", "--json", env={"TMPDIR": str(tmp_path)})
    assert (done.returncode, done.json["verdict"]) == (0, "pass"), done
    folder = Path(done.json["config"]).parent
    assert_all_stopped(folder)
    assert f"bundles are in {folder}/output" in done.stderr
    assert not list(folder.glob("runtime/*/*/data"))

    bundles = [Path(run["bundle"]) for run in done.json["runs"]]
    assert {it.name.rpartition("-")[2] for it in bundles} == {"command", "capture", "rules"}
    assert [run_labdeck("verify", it).returncode for it in bundles] == [0, 0, 0]
    assert {it.parent for it in folder.glob("output/*/run.json")} == set(bundles)
    with Path(done.json["bundle"], "transfers-b/balances.csv").open() as stream:
        balances = [int(row["balance"]) for row in csv.DictReader(stream)]
    assert sum(balances) == 8000 and len(set(balances)) > 1


def test_the_console_opens_alive_and_a_closed_terminal_stops_everything(folder, on_mariadb):
    with Terminal([LABDECK, "demo", "--dir", folder], env=on_mariadb) as terminal:
        terminal.wait_for("bank.owner", timeout=600)
        terminal.wait_for("jvm")
        terminal.wait_for("case interest")
        status = run_labdeck("status", "--json", "--config", folder).json
        assert [slot["state"] for slot in status["slots"]] == ["free", "running"]

        second = run_labdeck("demo", "--headless", "--dir", folder)
        assert second.returncode == 4 and "another demo" in second.stderr
        assert run_labdeck("acquire", "a", "--config", folder).returncode == 0

        terminal.hang_up()
        terminal.process.wait(120)
    assert_all_stopped(folder)
    [bundle] = folder.glob("output/*-command")
    assert (bundle / "manifest.json").exists()


@pytest.mark.parametrize(
    ("number", "when"), [(signal.SIGINT, "Starting"), (signal.SIGTERM, "Building")]
)
def test_a_signal_during_set_up_stops_what_was_started(folder, on_mariadb, number, when):
    with Terminal([LABDECK, "demo", "--headless", "--dir", folder], env=on_mariadb) as terminal:
        terminal.wait_for(when, timeout=300)
        wait_until(lambda: len(left_running(folder)) > 1, "a server's process")
        terminal.process.send_signal(number)
        assert terminal.wait_for_exit(300) == 128 + number
        assert "Traceback" not in terminal.text()
    assert_all_stopped(folder)


def test_the_sweep_catches_the_demos_wrong_copier(mariadb_lab, tmp_path):
    plan = copiers.write_example(tmp_path)
    brief = json.loads(plan.read_text()) | {"sweep": {"faults": ["kill-after"]}}
    plan.write_text(json.dumps(brief))
    result = mariadb_lab.cli("run", "faults", "--plan", plan, "--json").json
    assert result["verdict"] == "fail"
    assert "15 doubled (kill-after at commit 1 of INSERT" in result["findings"][0]


def test_a_real_lab_is_never_taken_for_a_sandbox(mariadb_lab):
    done = run_labdeck("demo", "--headless", "--dir", mariadb_lab.folder)
    assert done.returncode == 2 and "which no demo made" in done.stderr
    assert mariadb_lab.server_pid()


@pytest.mark.parametrize(("flags", "code"), [((), 2), (("--headless", "--readonly"), 4)])
def test_a_demo_that_cannot_work_is_refused_before_it_makes_anything(folder, flags, code):
    assert run_labdeck("demo", "--dir", folder, *flags).returncode == code
    assert not folder.exists()


async def test_the_examples_checks_catch_a_bank_that_loses_money(mariadb_lab, tmp_path):
    bank = "src/main/java/example/Bank.java"
    broken = (EXAMPLE / bank).read_bytes().replace(b"? amount : -amount", b"? amount : 0")
    candidate = await freeze_packaged(Lab(), EXAMPLE, "broken-example", {bank: broken})
    argv = '["java", "-cp", "{classpath}", "example.Cases", "transfers", "{evidence}", "2"]'
    (jobs := tmp_path / "jobs.json").write_text(f'[{{"case_id": "t", "argv": {argv}}}]')
    done = mariadb_lab.cli("run", "command", "--candidate", candidate, "--jobs", jobs, "--json")
    assert done.json["verdict"] == "fail"
    assert "FAILED total" in Path(done.json["bundle"], "t-a/runner.log").read_text()
