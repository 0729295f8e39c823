"""Named cases, services, the other outcomes, and what becomes of the slot."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from console.runs.summary import find_run
from console.suites.faults.points import shape_id
from tests.support.sweeps import compared, matrix, python, sweep, write_plan
from tests.support.waiting import wait_until

PRELUDE = "import sys, time, os; sys.argv = ['', '1']; from copiers import *\n"


def script(text, **keys):
    return python("-u", "-c", PRELUDE + text) | keys


def case(name, when, *do, **keys):
    return {"case_id": name, "when": when, "do": do, **keys}


def test_named_cases_meet_their_moment_and_end_as_they_do(mariadb_lab, tmp_path):
    work = script(
        "state = connect('state')\n"
        "if run(state, 'SELECT id FROM sink.blind_retry'): sys.exit(9)\n"
        "if run(state, 'SELECT id FROM sink.offset_first'): sys.exit(1)\n"
        "copy('sound', 4)"
    )
    second = {"statement": "update  SINK.sound_at", "nth": 2}

    def sql(table):
        return {"sql": f"INSERT INTO sink.{table} VALUES (1, '%')", "server": "state"}

    cases = [
        case("at-a-statement", second, "kill-after", "kill-before"),
        case("links", second, {"fault": "stall", "seconds": 0.1}, {"fault": "cut", "seconds": 0.1}),
        case(
            "servers",
            second,
            {"fault": "restart-server", "server": "state"},
            "purge-binlog",
            script("pass"),
        ),
        case("pauses", second, "kill", sql("blind_retry"), expect="paused"),
        case("gives-up", second, "kill", sql("offset_first")),
        case("never", {"log": "no such line"}, "kill"),
    ]
    paused = {"exit_code": 9, "check": script("assert run(connect('state'), 'SELECT 1')")}
    plan = write_plan(tmp_path, "sound", work=work, cases=cases, paused=paused, restarts=2)
    done, trials = sweep(mariadb_lab, plan)

    assert done.returncode == 1
    said = {name: (it["verdict"], it["story"].partition("\n")[0]) for name, it in trials.items()}
    assert said == {
        "no-fault": ("pass", "no-fault: converged"),
        "at-a-statement": ("pass", "at-a-statement: converged"),
        "links": ("pass", "links: converged"),
        "servers": ("pass", "servers: converged"),
        "pauses": ("pass", "pauses: paused"),
        "gives-up": ("fail", "gives-up: stuck: work exited with 1, after 2 restarts"),
        "never": (
            "evidence_incomplete",
            "never: not_injected at try 2: its moment, log line 1 with 'no such line', never came",
        ),
    }
    assert [it["transaction"]["nth"] for it in trials["at-a-statement"]["injections"]] == [2, 3]
    exits = {name: [it["exit_code"] for it in trials[name]["starts"]] for name in trials}
    assert (exits["links"], exits["servers"], exits["pauses"]) == ([1, 0], [1, 0], [-9, 9])
    assert not [it for it in done.json["findings"] if "crashed" in it]


def test_each_trial_finds_the_folder_that_setup_left_and_a_restart_the_last_starts(
    mariadb_lab, tmp_path
):
    setup = script("seed(); open('starts', 'x').write('0')")
    work = script("open('starts', 'a').write('w')\ncopy('sound', 12)")
    recover = script("assert open('starts').read() == '0w'; copy('sound', 12)")
    keys = {"setup": setup, "work": work, "recover": recover}
    plan = write_plan(tmp_path, "sound", sweep={"faults": ["kill-before", "kill-after"]}, **keys)
    done, trials = sweep(mariadb_lab, plan, "--slots", "a")
    assert (done.returncode, list(matrix(trials).values())) == (0, ["converged"] * 2)
    assert [it["log"] for it in list(trials.values())[-1]["starts"]] == ["work.log", "recover.log"]
    assert not plan.with_name("starts").exists()


def test_a_commit_that_comes_less_often_than_at_first_is_waited_for(mariadb_lab, tmp_path):
    """The second comes at the third try. The last is aimed at anew."""
    starts = tmp_path / "starts"
    work = script(
        f"open('{starts}', 'a').write('w'); state = connect('state')\n"
        f"for _ in range([3, 1, 1, 2, 2, 2][os.path.getsize('{starts}') - 1]):\n"
        "    run(state, 'DELETE FROM sink.sound'); state.commit()"
    )
    plan = write_plan(tmp_path, work=work, recover=script(""), check=script(""), sweep={})
    shape = shape_id(frozenset({"delete from sink.sound"}))
    cases = [f"state-{shape}-{place}-kill-before" for place in (2, "last")]
    done, trials = sweep(mariadb_lab, plan, "--slots", "a", "--cases", *cases)
    assert (done.returncode, [trials[it]["tries"] for it in cases]) == (0, [3, 2])
    assert [trials[it]["injections"][0]["transaction"]["nth"] for it in cases] == [2, 2]


def test_a_service_is_not_passed_before_it_has_had_time_to_do_harm(mariadb_lab, tmp_path):
    """After its last commit the data is right, until the slow restart copies the batch again."""
    work = script(
        "print('up'); connect('state'); time.sleep(2); copy('offset_after', 12); time.sleep(600)",
        service=True,
        settle_seconds=0.3,
        timeout_seconds=25,
    )
    load = script(
        "s = connect('source'); run(s, \"UPDATE shop.orders SET note = 'x'\"); s.commit()"
    )
    cases = [
        case("late", {"statement": "INSERT INTO sink"}, "kill-after", expect="diverged"),
        case("by-line", {"log": "up"}, "kill"),
        case("by-time", {"seconds": 0.1}, "kill"),
    ]
    plan = write_plan(tmp_path, "offset_after", work=work, load=load, cases=cases)
    done, trials = sweep(mariadb_lab, plan)
    assert (done.returncode, done.json["findings"]) == (0, [])
    assert trials["late"]["check"]["comparisons"][0]["doubled"] == 12
    assert [it["exit_code"] for it in trials["by-line"]["starts"]] == [-9, None]


def test_a_service_passes_only_once_it_is_seen_back_at_work(mariadb_lab, tmp_path):
    """The data is right at each fault. Then the worker connects, and gets no further."""
    work = script(
        "import copiers\n"
        "def but_twice(server, made=[]):\n"
        "    made.append(connect(server))\n"
        "    if len(made) > 2: time.sleep(4); sys.exit(1)\n"
        "    return made[-1]\n"
        "copiers.connect = but_twice; copy('blind_retry', 12); time.sleep(600)",
        service=True,
        settle_seconds=0.3,
    )
    idle = script("s = connect('state'); time.sleep(600)", timeout_seconds=4)
    faults = ("kill-after", "lose-reply")
    cases = [case(it, {"statement": "INSERT INTO sink"}, it) for it in faults]
    plan = write_plan(tmp_path, "blind_retry", work=work, recover=idle, cases=cases)
    _, trials = sweep(mariadb_lab, plan)
    assert [name for name, it in trials.items() if it["verdict"] == "pass"] == ["no-fault"]
    assert [len(trials[it]["injections"]) for it in faults] == [1, 1]


@pytest.mark.parametrize(
    ("keys", "code", "finding"),
    [
        ({"check": compared("offset_first")}, 1, "no fault was tried, since the trial with none"),
        ({"setup": script("seed(); sys.exit(5)")}, 3, "setup exited with 5; see setup.log"),
        ({"work": script("pass"), "check": script("pass")}, 3, "never came through the relays"),
        ({"work": script("time.sleep(600)", timeout_seconds=0.5)}, 1, "stuck: work timed out"),
    ],
)
def test_a_sweep_that_shows_nothing_does_not_pass(mariadb_lab, tmp_path, keys, code, finding):
    done, trials = sweep(mariadb_lab, write_plan(tmp_path, "sound", sweep={}, **keys))
    assert (done.returncode, list(trials)) == (code, ["no-fault"])
    assert finding in " ".join(done.json["findings"])
    assert ("shop",) not in mariadb_lab.sql("SHOW DATABASES")


def test_a_slot_that_cannot_be_put_back_says_why_and_where_its_data_is(own_lab, tmp_path):
    lab = own_lab()
    lent = f"{lab.pool.state_folder}/runs/*/lent-slots/a/before/state"
    setup = script(
        f"import glob; os.chdir(*glob.glob('{lent}'))\n"
        "os.symlink('/proc/self/mem', 'unreadable'); sys.exit(5)"
    )
    done, _ = sweep(lab, write_plan(tmp_path, "sound", setup=setup, sweep={}))
    slot = lab.cli("status", "--json").json["slots"][0]
    assert (done.returncode, slot["state"]) == (3, "quarantined")
    assert "Input/output error" in slot["why"] and "labdeck stop" not in slot["why"]


@pytest.mark.parametrize("killed", [False, True])
def test_however_a_sweep_ends_the_slot_is_as_it_was(own_lab, tmp_path, killed):
    lab, marker = own_lab(), tmp_path / "pid"
    lab.sql("CREATE TABLE mine AS SELECT 7 AS id")
    lab.sql("SET GLOBAL long_query_time = 3")
    work = script(
        "s = connect('source'); run(s, 'SET GLOBAL long_query_time = 9, GLOBAL sql_mode = \"\"')\n"
        "run(s, 'DROP TABLE pekko_test_shared_wire.mine')\n"
        f"open('{marker}', 'w').write(f'{{os.getpid()}} {{s.port}}'); time.sleep(600)"
    )
    settings = "SELECT @@global.long_query_time, @@global.sql_mode"
    before, checkpoints = lab.sql(settings), lab.cli("checkpoint", "list", "a").stdout
    plan = write_plan(tmp_path, "sound", work=work, sweep={})
    begun = lab.cli("run", "faults", "--plan", plan, "--detach", "--json").json
    wait_until(lambda: marker.exists() and marker.read_text(), "the worker to do its damage")
    worker, relay = map(int, marker.read_text().split())

    def traced():
        return [it.get("pid") for it in lab.cli("status", "--json").json["sessions"]] == [worker]

    wait_until(traced, "the session behind the relay to be traced to the worker")
    assert lab.cli("status", "--json").json["slots"][0]["lease"]["lent"]
    if killed:
        os.kill(find_run(lab.pool, begun["run"]).supervisor.pid, signal.SIGKILL)
        os.kill(worker, signal.SIGKILL)
        wait_until(lambda: len(lab.sql("SHOW PROCESSLIST")) == 1, "the slot to look idle")
        refused = lab.cli("--owner", "bob", "acquire", "a")
        assert refused.returncode == 4
        assert f"labdeck stop {begun['run']}" in refused.stderr
        assert "waiting for" not in refused.stderr
        lease = lab.cli("status", "--json").json["slots"][0]["lease"]["id"]
        taken = lab.cli("--owner", "bob", "takeover", "a", "--lease", lease, "--reason", "mine")
        assert taken.returncode == 4 and "must put it back first" in taken.stderr

    assert lab.cli("stop", begun["run"], "--json").json["verdict"] == "evidence_incomplete"
    assert not psutil.pid_exists(worker) or psutil.Process(worker).status() == "zombie"
    assert not [it for it in psutil.net_connections() if it.laddr.port == relay and it.pid]
    assert (lab.sql("SELECT * FROM mine"), lab.sql(settings)) == (((7,),), before)
    assert ("shop",) not in lab.sql("SHOW DATABASES")
    assert lab.cli("checkpoint", "list", "a").stdout == checkpoints
    assert not list(lab.pool.state_folder.glob("runs/*/lent-slots/*"))
    assert lab.cli("verify", Path(begun["bundle"])).returncode == 3
    assert lab.cli("--owner", "bob", "acquire", "a").returncode == 0
