"""Checkpoints and resets, on real servers: what comes back, and what is never lost."""

import json
import shutil

import pytest

from console.lab.servers import data_marks
from console.lab.servers.checkpoint_actions import reset
from tests.support.labs import execute
from tests.support.operating import events, run_arguments
from tests.support.waiting import finish


def done(lab, *words, owner="tester"):
    finished = lab.cli(*words, "--json", env={"LABDECK_OWNER": owner})
    assert finished.returncode == 0, finished.stderr
    return finished.json


def with_baseline(own_lab, engine="mariadb", slots=1):
    lab = own_lab(engine, slots)
    for slot in lab.pool.slots:
        done(lab, "acquire", slot.id)
        done(lab, "checkpoint", "save", slot.id)
        done(lab, "release", slot.id)
    return lab


@pytest.fixture
def lab(own_lab):
    return with_baseline(own_lab)


def tables(lab, role="source"):
    return {name for (name,) in lab.sql("SHOW TABLES", role=role)}


def kinds(lab):
    return [it["kind"] for it in done(lab, "checkpoint", "list", "a")["checkpoints"]]


def checkpoints_with(lab, table):
    folder = lab.pool.runtime_root / "a" / "checkpoints"
    return [it.parts[-4] for it in folder.glob(f"*/source/*/{table}.ibd")]


def fresh_run(lab, script):
    arguments = run_arguments(lab, {"job": f"connect().cursor().execute({script!r})"})
    result = lab.cli(*arguments, "--fresh")
    assert result.json["verdict"] == "pass", result
    return result


@pytest.mark.parametrize("engine", ["mariadb", "mysql"])
def test_a_holders_reset_clears_both_servers_and_can_be_undone_even_after_a_second(own_lab, engine):
    lab = with_baseline(own_lab, engine)
    done(lab, "acquire", "a")
    for role in ("source", "state"):
        lab.sql("CREATE TABLE mine SELECT 1.5e0 AS n, JSON_ARRAY(1) AS j", role=role)
    lab.sql("SET GLOBAL sql_mode = ''")

    assert "kept" not in done(lab, "reset", "a")
    assert tables(lab) == tables(lab, "state") == set()
    assert done(lab, "drift", "a")["changes"] == []
    assert done(lab, "reset", "a")["unchanged"]
    assert kinds(lab) == ["saved", "temporary"]

    done(lab, "reset", "a", "--to", "undo")
    assert tables(lab) == tables(lab, "state") == {"mine"}
    assert lab.sql("SELECT @@GLOBAL.sql_mode") == (("",),)
    assert [it["kind"] for it in events(lab)].count("reset") == 3


def test_work_by_hand_makes_way_for_later_work_at_the_next_reset(lab):
    lab.sql("CREATE TABLE gone_again (n INT)")
    lab.sql("DROP TABLE gone_again")
    done(lab, "acquire", "a")
    for name in ("first", "second"):
        lab.sql(f"CREATE TABLE {name} SELECT 1 AS n")
        done(lab, "reset", "a")
    assert kinds(lab) == ["saved", "temporary"]
    assert checkpoints_with(lab, "second") and not checkpoints_with(lab, "first")


def test_a_second_reset_that_cannot_read_the_data_keeps_what_the_first_replaced(lab):
    done(lab, "acquire", "a")
    lab.sql("CREATE TABLE mine SELECT 1 AS n")
    done(lab, "reset", "a")
    lab.connect()  # A client that has come back makes the data unreadable.
    assert done(lab, "reset", "a").get("kept") == checkpoints_with(lab, "mine") != []


def test_data_from_before_the_lease_is_kept_once_and_until_it_is_removed(lab):
    lab.sql("CREATE TABLE theirs SELECT 1 AS n")
    done(lab, "acquire", "a")
    [kept] = done(lab, "reset", "a")["kept"]
    lab.sql("CREATE TABLE mine SELECT 1 AS n")
    done(lab, "reset", "a")
    assert done(lab, "reset", "a", "--to", kept)["kept"] == checkpoints_with(lab, "mine")
    assert tables(lab) == {"theirs"}
    lab.sql("CREATE TABLE later SELECT 1 AS n")
    done(lab, "reset", "a", "--to", kept)
    done(lab, "release", "a")

    # Bob keeps the undo of the lease before his, and not `theirs` a second time.
    assert done(lab, "reset", "a", owner="bob")["kept"] == checkpoints_with(lab, "later")
    assert kinds(lab) == ["saved", "automatic", "automatic", "automatic", "temporary"]

    assert len(done(lab, "checkpoint", "remove", "a", "--automatic")["names"]) == 4
    assert kinds(lab) == ["saved"]
    assert "no reset to undo" in lab.cli("reset", "a", "--to", "undo").stderr


@pytest.mark.parametrize("read_bytes", [data_marks.READ_BYTES, 0], ids=["small", "large"])
def test_one_changed_value_is_data_that_no_checkpoint_has(lab, monkeypatch, read_bytes):
    monkeypatch.setattr(data_marks, "READ_BYTES", read_bytes)
    lab.sql("CREATE TABLE t (a TEXT, b TEXT, f FLOAT) SELECT 'ab' AS a, 'c' AS b, 16777216 AS f")
    [first] = finish(reset(lab.lab(), slot="a")).kept
    for change, is_new in (("DO 1", False), ("UPDATE t SET a = 'a', b = 'bc'", True),
                           ("UPDATE t SET f = f + 2", True)):  # fmt: skip
        finish(reset(lab.lab(), slot="a", to=first))
        with lab.connect() as unlogged:
            execute(unlogged, "SET sql_log_bin = 0")
            execute(unlogged, change)
        result = finish(reset(lab.lab(), slot="a"))
        assert (result.undo in result.kept) == is_new, change


def test_fresh_runs_in_a_row_keep_what_their_holder_made_by_hand(lab):
    done(lab, "acquire", "a")
    lab.sql("CREATE TABLE by_hand SELECT 1 AS n")
    for number in range(3):
        fresh_run(lab, f"CREATE TABLE by_run SELECT {number} AS n")  # It fails on a used slot.
    assert len(checkpoints_with(lab, "by_hand")) == 1
    assert kinds(lab) == ["saved", "automatic", "temporary"]


def test_a_fresh_run_clears_its_holders_event_and_cuts_off_no_client(lab):
    done(lab, "acquire", "a")
    lab.sql("SET GLOBAL event_scheduler = ON")
    lab.sql("CREATE EVENT tick ON SCHEDULE EVERY 1 SECOND DO DO SLEEP(1)")
    with lab.connect():
        refused = lab.cli(*run_arguments(lab, {"job": "pass"}), "--fresh")
    assert refused.returncode == 4 and "is not seen idle" in refused.stderr
    fresh_run(lab, "DO 1")
    assert lab.sql("SHOW EVENTS") == ()


def test_data_saved_while_in_use_is_not_kept_again_unless_its_checkpoint_is_gone(lab):
    done(lab, "acquire", "a")
    lab.sql("CREATE TABLE seeds SELECT 1 AS n")
    session = lab.connect()
    done(lab, "checkpoint", "save", "a", "seeded")
    session.close()
    assert "kept" not in done(lab, "reset", "a", "--to", "seeded")
    done(lab, "checkpoint", "remove", "a", "seeded")
    result = done(lab, "reset", "a")
    assert result["undo"] in result["kept"]


def test_fresh_runs_that_leave_the_same_rows_keep_them_once(lab):
    results = [fresh_run(lab, "CREATE TABLE by_run SELECT 1 AS n") for _ in range(3)]
    assert kinds(lab) == ["saved", "automatic", "temporary"]
    assert ["--automatic" in it.stderr for it in results] == [False, True, False]
    bundle = lab.folder / results[-1].json["bundle"]
    start = json.loads((bundle / "fingerprint-a-start.json").read_text())
    assert (start["reset_to"], start["drift"]["changes"]) == ("baseline", [])
    assert results[-1].json["findings"] == []


def test_nothing_is_reset_without_a_baseline_a_lease_or_the_right_servers(own_lab):
    lab = own_lab()
    lab.sql("CREATE TABLE precious SELECT 1 AS n")
    for words in (["reset", "a"], [*run_arguments(lab, {"job": "pass"}), "--fresh"]):
        refused = lab.cli(*words)
        assert refused.returncode == 2 and "checkpoint save a baseline" in refused.stderr
    assert "only a slot's holder" in lab.cli("checkpoint", "save", "a").stderr
    done(lab, "acquire", "a", owner="alice")
    assert done(lab, "checkpoint", "save", "a", owner="alice")["name"] == "baseline"
    pid = lab.server_pid()

    for words in ("reset a", "checkpoint save a x", "checkpoint remove a baseline"):
        assert lab.cli(*words.split()).returncode == 4, words
    done(lab, "release", "a", owner="alice")
    for name in ("baseline", "undo", "auto-1", "../x", ".x", "a b", ""):
        assert lab.cli("checkpoint", "save", "a", name).returncode == 2, name
    assert lab.cli("reset", "a", "--to", "../checkpoints/baseline").returncode == 2
    assert lab.cli("reset", "a", "--readonly").returncode == 4
    with lab.connect():
        assert "in use without a lease" in lab.cli("reset", "a").stderr
    lab.sql("UPDATE labdeck.identity SET uuid = 'another'")
    assert lab.cli("reset", "a").returncode == 3
    assert lab.server_pid() == pid and not any(lab.pool.leases_folder.iterdir())


def test_init_saves_a_baseline_of_new_slots_only(own_lab):
    new, used = own_lab(start=False), own_lab()
    for lab in (new, used):
        done(lab, "init", lab.folder)
    assert (kinds(new), kinds(used)) == (["saved"], [])
    done(new, "acquire", "a")
    session = new.connect().thread_id()
    done(new, "reset", "a")
    assert f"on source, cutting 1 session: {session} " in events(new)[-1]["detail"]


def test_a_reset_mends_a_server_that_cannot_start(lab):
    lab.kill_server()
    shutil.rmtree(lab.pool.slot("a").source.datadir / "mysql")
    assert done(lab, "reset", "a")["kept"]
    assert done(lab, "acquire", "a")["slot"] == "a"


@pytest.mark.parametrize("engine", ["mariadb", "mysql"])
def test_saving_does_not_start_a_stopped_replica(own_lab, engine):
    lab = own_lab(engine)
    verb, prefix = ("MASTER", "MASTER") if engine == "mariadb" else ("REPLICATION SOURCE", "SOURCE")
    port = lab.pool.slot("a").source.port
    place = f"{prefix}_HOST = '127.0.0.1', {prefix}_PORT = {port}, {prefix}_USER = 'nobody'"
    lab.sql(f"CHANGE {verb} TO {place}", role="state")
    done(lab, "acquire", "a")
    done(lab, "checkpoint", "save", "a")
    assert done(lab, "drift", "a")["changes"] == []
