import asyncio
import itertools
import os
import shutil
import signal

from console import wiring
from console.evidence.verdict import CaseVerdict, Judgement
from console.runs import worker
from console.runs.plan import Plan, PlannedCase
from console.runs.suite import Suite
from console.runs.summary import Order, find_run, new_run_id
from console.runs.supervision.supervisor import supervise_run
from console.system.stopping import end_processes
from probes.host.processes import identify, read_process, started_with
from tests.faults.checker import flaws_of
from tests.faults.mishaps import suffers
from tests.support.operating import run_arguments, running


class OneCase(Suite):
    async def plan(self, lab):
        return Plan((PlannedCase("only"),), max_slots=0)

    async def drive(self, case):
        for word in ("first", "second"):
            await (await case.spawn(["echo", word])).wait()

    @staticmethod
    def judge(bundle):
        return Judgement((CaseVerdict("only", "pass"),))


def supervised(lab, suite):
    order = Order(new_run_id(), "own", {}, lab.folder / "bundle")
    here = lab.lab()

    def supervise():
        return supervise_run(here, order, suite, lambda run: wiring.lab_sampler(here, run))

    assert not suffers("kill", 10**6, supervise)
    assert flaws_of(order.bundle) == []
    return find_run(lab.pool, order.run), order.bundle


def test_two_workers_with_one_log_name_both_keep_their_logs(own_lab):
    _, bundle = supervised(own_lab(slots=0), OneCase(None))
    logs = {path.name: path.read_text() for path in (bundle / "only").iterdir()}
    assert logs == {"worker.log": "first\n", "worker.2.log": "second\n"}


def test_a_judge_with_a_bug_costs_the_verdict_and_not_the_bundle(own_lab):
    class Buggy(OneCase):
        judge = staticmethod(lambda bundle: {}["oops"])

    summary, _ = supervised(own_lab(slots=0), Buggy(None))
    assert (summary.status.state, summary.verdict) == ("ended", "evidence_incomplete")
    assert summary.findings == ("its files cannot be judged: KeyError('oops')",)


def test_a_stop_while_a_worker_starts_leaves_none_of_its_children(own_lab, monkeypatch):
    start = asyncio.create_subprocess_exec

    async def start_and_be_stopped(*words, **options):
        child = await start(*words, **options)
        os.kill(os.getpid(), signal.SIGTERM)
        await asyncio.sleep(0.5)
        return child

    class Forks(OneCase):
        async def drive(self, case):
            await (await case.spawn(["sh", "-c", "sleep 60 & sleep 60"])).wait()

    monkeypatch.setattr(asyncio, "create_subprocess_exec", start_and_be_stopped)
    summary, _ = supervised(own_lab(slots=0), Forks(None))
    assert summary.status.phase == "stopped"
    assert started_with({worker.RUN_VARIABLE: summary.status.id}) == []


async def test_a_daemon_that_one_scan_misses_is_ended_all_the_same():
    with running("sleep", "600") as daemon:
        scans = itertools.count()

        def find():
            return list(filter(None, [read_process(daemon.pid)])) if next(scans) else []

        assert (await end_processes(find))["confirmed_exited"]
        assert identify(daemon.pid) is None


def test_a_daemon_is_not_spared_for_naming_a_server(mariadb_lab):
    script = """
import subprocess
argv = [sys.executable, "-c", "import time; time.sleep(60)", "mysqld"]
subprocess.Popen(argv, start_new_session=True)
"""
    ended = mariadb_lab.cli(*run_arguments(mariadb_lab, {"own": script}))
    assert started_with({worker.RUN_VARIABLE: ended.json["run"]}) == []


def test_stop_keeps_out_of_a_folder_that_another_run_has_since_used(mariadb_lab):
    lab, output = mariadb_lab, mariadb_lab.folder / "out"
    killing = run_arguments(lab, {"job": "print('lost'); os.kill(os.getppid(), 9)"})
    orphan = lab.cli(*killing, "--slots", "b", "--output", output).json["run"]
    shutil.rmtree(output)
    passing = run_arguments(lab, {"job": "pass"})
    assert lab.cli(*passing, "--slots", "a", "--output", output).returncode == 0
    stopped = lab.cli("stop", orphan, "--json").json
    assert (stopped["verdict"], stopped["bundle"]) == ("evidence_incomplete", f"{output}-{orphan}")
    own = lab.folder / f"out-{orphan}"
    assert (own / "job-b" / "runner.log").read_text() == "lost\n"
    assert flaws_of(output) == flaws_of(own) == []


def test_a_stranger_that_comes_and_goes_during_a_job_voids_it(own_lab):
    swap_and_swap_back = """
cursor = connect().cursor()
def connections():
    cursor.execute("SHOW GLOBAL STATUS LIKE 'Connections'")
    return int(cursor.fetchone()[1])
def become(uuid):
    cursor.execute("UPDATE labdeck.identity SET uuid = %s", uuid)
    earlier = connections()
    while connections() < earlier + 2:
        time.sleep(0.1)
cursor.execute("SELECT uuid FROM labdeck.identity")
(own,) = cursor.fetchone()
become("another")
become(own)
"""
    lab = own_lab()
    ended = lab.cli(*run_arguments(lab, {"job": swap_and_swap_back})).json
    assert ended["verdict"] == "evidence_incomplete"
    assert "while it ran, a/source had a wrong identity" in ended["findings"][0]
