from console.lab.doctor import examine
from console.lab.leases.actions import acquire
from tests.support.labs import run_labdeck


def by_subject(done):
    return {it["subject"]: (it["state"], it["detail"]) for it in done.json["checks"]}


def test_doctor_needs_no_lab_and_fetches_nothing(tmp_path):
    empty = {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    done = run_labdeck("doctor", "--json", cwd=tmp_path, env=empty)
    checks = by_subject(done)
    assert done.returncode == 0
    assert checks["config"][0] == checks["minio"][0] == checks["mvn"][0] == "missing"
    assert not (tmp_path / "cache").exists()


def test_a_broken_config_is_a_problem_and_the_rest_is_still_checked(tmp_path):
    (tmp_path / "labdeck.toml").write_text("pol = 1")
    done = run_labdeck("doctor", "--json", cwd=tmp_path)
    checks = by_subject(done)
    assert done.returncode == 1
    assert checks["config"][0] == "problem" and "pol" in checks["config"][1]
    assert checks["java"][0] == "ok"


def test_doctor_tells_each_servers_state(own_lab):
    servers = own_lab(slots=2)
    servers.kill_server("a", "state")
    servers.sql("UPDATE labdeck.identity SET uuid = 'another'", "b")
    done = servers.cli("doctor", "--json")
    checks = by_subject(done)
    assert done.returncode == 1
    assert checks["a/source"][0] == "ok" and "MariaDB" in checks["a/source"][1]
    assert checks["a/state"] == ("missing", "down; `labdeck servers start a` starts it")
    assert checks["b/source"][0] == "problem" and "wrong identity" in checks["b/source"][1]


async def test_doctor_does_not_connect_to_a_leased_slot(mariadb_lab):
    await acquire(mariadb_lab.lab("ann"), slot="a")
    before = mariadb_lab.connect().thread_id()
    assert (await examine(mariadb_lab.lab())).ok
    assert mariadb_lab.connect().thread_id() == before + 1
