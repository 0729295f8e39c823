"""A lab that was moved or copied, and a MariaDB that lost its identity table."""

import shutil
import subprocess

import pytest

from tests.support.labs import LabUnderTest, run_labdeck


@pytest.fixture
def adopt():
    """Ends the servers of labs that a test has made by other means."""
    labs = []
    yield lambda folder: labs.append(LabUnderTest(folder)) or labs[-1]
    for lab in labs:
        lab.destroy()


@pytest.mark.parametrize("engine", ["mariadb", "mysql"])
def test_a_moved_lab_finds_its_data_and_its_checkpoints(own_lab, adopt, tmp_path, engine):
    old = own_lab(engine, folder=tmp_path / "old")
    old.sql("CREATE TABLE precious SELECT 1 AS n")
    assert old.cli("checkpoint", "save", "a", "before").returncode == 0
    assert old.cli("servers", "stop").returncode == 0
    folder = old.folder.rename(tmp_path / "new 家")

    for words in (["servers", "start"], ["status"], ["doctor"]):
        refused = run_labdeck("--config", folder, *words)
        assert refused.returncode and f"labdeck init '{folder}'" in refused.stderr + refused.stdout
    assert run_labdeck("init", folder).returncode == 0
    lab = adopt(folder)
    assert lab.sql("SELECT n FROM precious") == ((1,),)
    assert lab.cli("reset", "a", "--to", "before").returncode == 0
    assert lab.sql("SELECT n FROM precious") == ((1,),)
    assert lab.cli("servers", "archive").returncode == 0
    assert not old.folder.exists()


def test_a_lab_that_was_moved_while_it_ran_names_its_servers(own_lab, tmp_path):
    lab = own_lab(folder=tmp_path / "old")
    pid = lab.server_pid()
    refused = run_labdeck("init", lab.folder.rename(tmp_path / "new"))
    assert refused.returncode == 4 and f"`kill {pid} " in refused.stderr
    assert not lab.folder.exists()


def test_a_copy_never_acts_on_the_original(own_lab, adopt, tmp_path):
    lab = own_lab(folder=tmp_path / "original")
    lab.sql("CREATE TABLE t SELECT 1 AS n")
    lab.sql("FLUSH BINARY LOGS")
    lease = lab.cli("acquire", "a", "--json").json["lease"]
    subprocess.run(["cp", "-a", lab.folder, folder := tmp_path / "copy"], check=True)
    binlogs = sorted(lab.pool.slot("a").source.datadir.glob("binlog.0*"))

    refused = run_labdeck("--config", folder, "--owner", "tester", "release", "a")
    assert refused.returncode == 4 and f"is a copy of the lab at {lab.folder}" in refused.stderr
    assert run_labdeck("init", folder).returncode == 0
    copy = adopt(folder)
    assert copy.cli("acquire", "a", "--json").json["lease"] != lease
    copy.sql("UPDATE t SET n = 2")
    assert copy.cli("servers", "archive").returncode == 0

    assert lab.sql("SELECT n FROM t") == ((1,),) and all(it.exists() for it in binlogs)
    assert lab.cli("renew", "a", "--json").json["lease"] == lease


def test_a_config_copied_without_the_data_still_names_the_lab(mariadb_lab, tmp_path):
    for name in ("labdeck.toml", "pool.json"):
        shutil.copy(mariadb_lab.folder / name, tmp_path)
    (tmp_path / "runtime").symlink_to(mariadb_lab.pool.runtime_root)
    assert run_labdeck("--config", tmp_path, "status").returncode == 0


def test_a_dropped_identity_table_is_named_by_doctor_and_put_back(own_lab):
    lab = own_lab()
    lab.cli("acquire", "a")
    lab.sql("CREATE TABLE precious SELECT 1 AS n")
    lab.sql("DROP DATABASE labdeck")
    doctor, refused = lab.cli("doctor"), lab.cli("exec", "a", "--", "true")
    assert (doctor.returncode, refused.returncode) == (1, 3)
    assert "labdeck servers start" in doctor.stdout and "labdeck servers start" in refused.stderr

    pid = lab.server_pid()
    assert "mended" in lab.cli("servers", "start", "a").stdout
    assert lab.cli("release", "a").returncode == 0
    assert lab.server_pid() == pid and lab.sql("SELECT n FROM precious") == ((1,),)

    lab.sql("DELETE FROM labdeck.identity")
    auto = lab.pool.slot("a").source.datadir / "auto.cnf"
    original = auto.read_text()
    auto.write_text("[auto]\nserver-uuid=another\n")
    assert lab.cli("servers", "start", "a").returncode == 3
    assert lab.sql("SELECT * FROM labdeck.identity") == ()
    auto.write_text(original)
    assert lab.cli("servers", "restart", "a").returncode == 0
    assert lab.cli("acquire", "a").returncode == 0
