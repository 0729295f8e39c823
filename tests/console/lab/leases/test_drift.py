"""What an earlier lease left on a slot is named, with whose it was."""

import json
import shutil
from pathlib import Path

import pytest

from console.lab.slots.fingerprint import changes_between, take_fingerprint
from tests.support.operating import batch_tool, run_arguments, wait_for_log
from tests.support.waiting import finish

LABS = pytest.mark.parametrize("fixture", ["mariadb_lab", "mysql_lab"])
STRICT_JOB = """
cursor = connect().cursor()
cursor.execute("SELECT @@sql_mode")
sys.exit("STRICT" not in cursor.fetchone()[0])
"""
LEFTOVERS = {
    "CREATE USER 'guest'@'%' IDENTIFIED BY 'hunter2hunter2'": ("account", "'guest'@'%'"),
    "GRANT SELECT ON pekko_test_shared_wire.* TO guest": ("grant", "guest"),
    "ALTER USER guest ACCOUNT LOCK": ("account", "guest"),
    "CREATE DATABASE `新 db`": ("schema", "新 db"),
    "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20))": ("table", "wire.t"),
    "ALTER TABLE t MODIFY v VARCHAR(30)": ("table", "wire.t"),
    "CREATE INDEX by_v ON t (v)": ("table", "wire.t"),
    "CREATE VIEW w AS SELECT id FROM t": ("table", "wire.w"),
    "CREATE OR REPLACE VIEW w AS SELECT id FROM t WHERE id > 1": ("table", "wire.w"),
    "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET NEW.id = 1": ("trigger", "wire.g"),
    "CREATE PROCEDURE p() SELECT 'hunter2hunter2'": ("routine", "wire.p"),
    "CREATE EVENT e ON SCHEDULE EVERY 1 DAY DISABLE DO DO 1": ("event", "wire.e"),
}


def named(owner):
    return {"LABDECK_OWNER": owner}


@pytest.fixture
def lab(request, fixture):
    borrowed = request.getfixturevalue(fixture)
    yield borrowed
    borrowed.sql("SET GLOBAL sql_mode = DEFAULT")


@LABS
def test_a_leftover_global_is_named_by_acquire_the_bundle_diff_and_the_report(lab):
    run = [*run_arguments(lab, {"strict": STRICT_JOB}), "--slots", "a"]
    before = lab.cli(*run).json
    lease = lab.cli("acquire", "a", "--json", env=named("alice")).json["lease"]
    lab.sql("SET GLOBAL sql_mode = ''")
    lab.cli("release", "a", env=named("alice"))

    said = lab.cli("acquire", "a").stdout
    assert "source variable sql_mode is ''" in said and f"alice's lease {lease}" in said
    [change] = lab.cli("drift", "a", "--json").json["changes"]
    assert (change["name"], change["after"], change["by"]["owner"]) == ("sql_mode", [""], "alice")
    after = lab.cli(*run).json
    assert (before["verdict"], before["findings"], after["verdict"]) == ("pass", [], "fail")
    assert any("sql_mode" in it and "alice" in it for it in after["findings"])

    bundles = before["bundle"], after["bundle"]
    [differs] = lab.cli("diff", *bundles, "--json").json["environment"]
    assert (differs["name"], differs["after"]) == ("a/source variable sql_mode", "''")
    page = Path(lab.cli("report", after["bundle"], "--json").json["report"]).read_text()
    assert "<td>source variable sql_mode</td>" in page and f"lease {lease}</td>" in page

    old = shutil.copytree(before["bundle"], lab.folder / "without")
    (old / "fingerprint-a-start.json").unlink()
    assert "Environment: same" not in lab.cli("diff", old, after["bundle"]).stdout


@LABS
def test_a_fingerprint_sees_each_kind_of_leftover_and_no_row_or_password(lab, fixture):
    slot = lab.pool.slot("a")
    last = finish(take_fingerprint(slot))
    assert not list(last.gaps())
    assert changes_between(last, finish(take_fingerprint(lab.pool.slot("b")))) == []
    lab.sql(f"SET GLOBAL sql_mode = '{'ORACLE' if 'mariadb' in fixture else 'ANSI'}'")
    changed = changes_between(last, finish(take_fingerprint(slot)))
    assert [it.name for it in changed] == ["sql_mode"]
    lab.sql("SET GLOBAL sql_mode = DEFAULT")
    for statement, (kind, name) in LEFTOVERS.items():
        lab.sql(statement)
        last, earlier = finish(take_fingerprint(slot)), last
        found = [(it.kind, name in it.name) for it in changes_between(earlier, last)]
        assert (kind, True) in found, statement
        assert last.writes != earlier.writes

    assert finish(take_fingerprint(slot)).writes == last.writes
    lab.sql("INSERT INTO t VALUES (1, 'a row')")
    assert changes_between(last, now := finish(take_fingerprint(slot))) == []
    assert now.writes != last.writes
    [(digest,)] = lab.sql("SELECT authentication_string FROM mysql.user WHERE user = 'guest'")
    assert not any(it in repr(now) for it in ("hunter2", "a row", digest[-20:]))


def test_a_persisted_variable_is_named(mysql_lab):
    slot = mysql_lab.pool.slot("a")
    before = finish(take_fingerprint(slot))
    mysql_lab.sql("SET PERSIST_ONLY max_connections = 77")
    after = finish(take_fingerprint(slot))
    mysql_lab.sql("RESET PERSIST")
    assert list(map(str, changes_between(before, after))) == [
        "source persisted variable max_connections is new: 77"
    ]


def test_a_change_is_put_down_to_a_run_and_never_to_a_lease_that_did_not_make_it(mariadb_lab):
    lab = mariadb_lab
    job = "connect().cursor().execute('CREATE TABLE by_run (n INT)')"
    run = lab.cli(*run_arguments(lab, {"job": job}), "--slots", "a").json["run"]
    batch = batch_tool(lab)
    token = batch.acquire("a")
    lab.sql("CREATE TABLE by_batch (n INT)")
    batch.release("a", token)
    for verb in ("acquire", "release"):
        lab.cli(verb, "a", env=named("bob"))
    found = lab.cli("drift", "a", "--json")
    by = {it["name"].partition(".")[2]: it.get("by", {}).get("run") for it in found.json["changes"]}
    assert by == {"by_batch": None, "by_run": run} and "bob" not in found.stdout
    assert found.returncode == 3 and not found.json["has_baseline"]


def test_drift_does_not_connect_where_a_job_could_see_it(mariadb_lab):
    lab = mariadb_lab
    gate = lab.folder / "gate"
    job = f"print('waiting', flush=True)\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.05)"
    run = lab.cli(*run_arguments(lab, {"job": job}), "--slots", "a", "--detach").json["run"]
    try:
        wait_for_log(lab, run, "waiting")
        batch_tool(lab).acquire("b")
        for slot in "ab":
            fingerprints = lab.sql("SHOW GLOBAL STATUS LIKE 'Com_show_variables'", slot)
            assert not lab.cli("drift", slot, "--json").json.get("live")
            assert lab.sql("SHOW GLOBAL STATUS LIKE 'Com_show_variables'", slot) == fingerprints
    finally:
        gate.touch()
        lab.cli("logs", run, "--follow")


def test_fingerprints_are_taken_for_the_run_and_not_for_each_job(mariadb_lab):
    def taken_by(jobs):
        count = "SHOW GLOBAL STATUS LIKE 'Com_show_variables'"
        before = int(mariadb_lab.sql(count)[0][1])
        arguments = run_arguments(mariadb_lab, {f"job{it}": "pass" for it in range(jobs)})
        assert mariadb_lab.cli(*arguments, "--slots", "a").returncode == 0
        return int(mariadb_lab.sql(count)[0][1]) - before

    assert taken_by(1) == taken_by(4) == 4  # Two statements at the start, and two at the end.


def test_damaged_notes_cost_only_the_blame(mariadb_lab):
    for verb in ("acquire", "release"):
        mariadb_lab.cli(verb, "a")
    for path in (mariadb_lab.pool.state_folder / "drift").glob("*.json"):
        path.write_text(path.read_text()[:20])
    assert mariadb_lab.cli("acquire", "a").returncode == 0
    assert json.loads(mariadb_lab.cli("drift", "a", "--json").stdout)["changes"] == []
