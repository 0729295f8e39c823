import json
import zipfile

import pytest

from console.base.errors import BadInput
from console.lab.context import Lab
from console.suites.scheduler.judges import JUDGES
from console.suites.scheduler.scenarios import ALONE, TOGETHER
from console.suites.scheduler.schema import TABLES
from console.suites.scheduler.suite import SchedulerOptions, SchedulerSuite

SETTINGS = '[suites.scheduler]\nadmin_jar = "admin.jar"\nschema = "tables.sql"\n'


def write_inputs(folder, core="xxl-job-core-3.5.0.jar"):
    """Files of the right shape, with nothing of xxl-job in them."""
    with zipfile.ZipFile(folder / "admin.jar", "w") as jar:
        for name in (core, "netty-transport-4.2.1.Final.jar", "netty-common-4.2.1.Final.jar"):
            jar.writestr(zipfile.ZipInfo(f"BOOT-INF/lib/{name}"), b"")
    (folder / "tables.sql").write_text("".join(f"CREATE TABLE {it} (n INT);" for it in TABLES))


async def plan(folder, settings=SETTINGS, cases=()):
    (folder / "labdeck.toml").write_text(settings)
    return await SchedulerSuite(SchedulerOptions(cases)).plan(Lab(folder / "labdeck.toml"))


def test_every_scenario_is_played_once_and_has_a_judge():
    assert sorted([*TOGETHER, *ALONE]) == sorted(JUDGES)
    assert len(JUDGES) == 15


async def test_cases_are_chosen_once_each_in_the_suites_order(tmp_path):
    write_inputs(tmp_path)
    assert (await plan(tmp_path)).cases[0].steps == tuple(JUDGES)
    chosen = await plan(tmp_path, cases=("timeout", "dag", "timeout"))
    assert chosen.cases[0].steps == ("dag", "timeout")
    with pytest.raises(BadInput, match="no scenario 'dga'; the scenarios are: dag, blocking"):
        await plan(tmp_path, cases=("dga",))


@pytest.mark.parametrize("settings", ["", '[suites.scheduler]\nadmin_jar = "admin.jar"', SETTINGS])
async def test_missing_files_are_both_named_with_a_link(tmp_path, settings):
    both = r"admin.*jar.*tables_xxl_job\.sql; see https://github\.com/xuxueli/xxl-job$"
    with pytest.raises(BadInput, match=both):
        await plan(tmp_path, settings)


@pytest.mark.parametrize(
    ("core", "message"),
    [
        ("xxl-job-core-3.4.2.jar", "this is xxl-job 3.4.2; the suite needs 3.5 or later"),
        ("other-1.0.jar", "not xxl-job's runnable admin jar: BOOT-INF/lib has no xxl-job-core"),
    ],
)
async def test_another_jar_is_refused(tmp_path, core, message):
    write_inputs(tmp_path, core)
    with pytest.raises(BadInput, match=rf"admin\.jar: {message}"):
        await plan(tmp_path)


async def test_a_cut_download_is_refused(tmp_path):
    write_inputs(tmp_path)
    jar = tmp_path / "admin.jar"
    jar.write_bytes(jar.read_bytes()[:100])
    with pytest.raises(BadInput, match=r"admin\.jar: not a readable jar"):
        await plan(tmp_path)


def test_a_run_whose_build_fails_still_writes_its_evidence(mariadb_lab):
    write_inputs(mariadb_lab.folder)
    mariadb_lab.configure(SETTINGS)
    bundle = mariadb_lab.folder / "bundle"
    done = mariadb_lab.cli("run", "scheduler", "--cases", "dag", "--output", bundle, "--json")
    evidence = json.loads((bundle / "evidence.json").read_text())
    assert done.returncode == evidence["exitCode"] == 3
    assert "the build exited with 1" in done.json["findings"][0]
    assert evidence["scenarios"]["dag"]["verdict"] == "evidence_incomplete"
    assert evidence["cleanup"]["databaseLeft"] is False
    assert evidence["sha256"] is None
