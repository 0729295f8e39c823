"""An action is killed, or finds the disk full, at each of its writes in turn. The lab recovers."""

import importlib
import itertools
import json
import shutil

import pytest

from console import suite_actions
from console.base.errors import Refused
from console.lab.candidates.candidate import check_candidate, load_candidate
from console.lab.candidates.freeze import freeze
from console.lab.leases import actions as leases
from console.lab.leases.store import read_lease
from console.runs.summary import Order, find_run, new_run_id, read_summary, run_ids
from console.runs.worker import RUN_VARIABLE
from probes.host.processes import started_with
from tests.faults.checker import flaws_of
from tests.faults.mishaps import each_write, suffers
from tests.support.batch_tool import BatchRefusal
from tests.support.operating import batch_tool, small_candidate
from tests.support.waiting import finish, wait_until

MISHAPS = pytest.mark.parametrize("mishap", ["kill", "full disk"])
JOB = """
echo "said $CDC_WINDOW_MYSQL_PASSWORD"
printf '\\0%s' "$CDC_WINDOW_MYSQL_PASSWORD" > core.bin
echo "wrote $CDC_WINDOW_MYSQL_PASSWORD" > draft && mv draft out.txt
touch "$0"
"""


def act(lab, action, owner="tester", **arguments):
    return finish(action(lab.lab(owner), **arguments))


def assert_the_slot_can_be_handed_on(lab):
    """By labdeck, and back by a batch tool, which a stray file in the lease's folder would foil."""
    act(lab, leases.acquire, "next", slot="a", wait_seconds=60)
    batch = batch_tool(lab)
    batch.release("a", batch.lease("a")["token"])
    assert list(lab.pool.leases_folder.iterdir()) == []


@MISHAPS
def test_an_acquire_leaves_nothing_or_a_lease_that_was_granted(mariadb_lab, mishap):
    lab, token_file = mariadb_lab, mariadb_lab.folder / "token.json"

    def acquire():
        return leases.acquire(lab.lab(), slot="a", wait_seconds=60, token_file=token_file)

    for _ in each_write(mishap, acquire):
        if (lease := read_lease(lab.pool, "a")) and not lease.ending():
            assert lease.note.revision > 0, "it stands, although the slot had no second look"
            act(lab, leases.release, slot="a", token_file=token_file.exists() and token_file)
        token_file.unlink(missing_ok=True)
        assert_the_slot_can_be_handed_on(lab)


@MISHAPS
@pytest.mark.parametrize("whose", ["its own", "a batch tool's"])
def test_a_release_can_be_repeated(mariadb_lab, mishap, whose):
    lab = mariadb_lab

    def hold():
        if whose == "its own":
            act(lab, leases.acquire, slot="a")
        else:
            batch_tool(lab).acquire("a")

    def release():
        return leases.release(lab.lab(), slot="a", lease=read_lease(lab.pool, "a").id, reason="x")

    hold()
    for _ in each_write(mishap, release):
        if lease := read_lease(lab.pool, "a"):
            assert lease.damage is None
            assert finish(release()).ended
        assert_the_slot_can_be_handed_on(lab)
        hold()
    assert list(lab.pool.state_folder.glob(".lease-*")) == []


@MISHAPS
def test_a_takeover_never_leaves_the_slot_unleased(mariadb_lab, mishap):
    lab, batch = mariadb_lab, batch_tool(mariadb_lab)

    def takeover():
        return leases.takeover(lab.lab(), slot="a", lease=read_lease(lab.pool, "a").id, reason="x")

    token = batch.acquire("a")
    for _ in each_write(mishap, takeover):
        with pytest.raises(Refused):
            act(lab, leases.acquire, "next", slot="a")
        try:
            batch.release("a", token)
        except BatchRefusal:
            act(lab, leases.release, slot="a")
        token = batch.acquire("a")


@MISHAPS
def test_a_freeze_leaves_a_whole_candidate_or_none(mariadb_lab, mishap):
    lab = mariadb_lab
    expected = load_candidate(small_candidate(lab)).recorded.source_sha256
    repo, output = lab.folder / "repo", lab.folder / "frozen"

    def make():
        return freeze(lab.lab(), repo=repo, output=output, classpath=(repo / "src",))

    for _ in each_write(mishap, make):
        if not output.exists():
            finish(make())
        check_candidate(candidate := load_candidate(output))
        assert candidate.recorded.source_sha256 == expected
        shutil.rmtree(output)


class Runs:
    """Runs of one job, which leaks its password in three ways, each supervised in this process."""

    def __init__(self, lab, ending=""):
        self.lab, self.done = lab, lab.folder / "done"
        job = {"case_id": "job", "argv": ["sh", "-c", JOB + ending, str(self.done)]}
        (lab.folder / "jobs.json").write_text(json.dumps([job]))
        self.options = {"candidate": str(small_candidate(lab)), "jobs": f"{lab.folder}/jobs.json"}
        for module in ("runs.supervision.supervisor", "suites.command.suite", "watch.sources.slot"):
            importlib.import_module(f"console.{module}")  # Once, and not in every fork.
        self.prepare()

    def prepare(self):
        self.done.unlink(missing_ok=True)
        self.id = new_run_id()
        self.bundle = self.lab.folder / self.id

    def supervise(self):
        order = Order(self.id, "command", self.options, self.bundle, ("a",))
        return suite_actions.supervise(self.lab.lab(), order=order)

    def stop(self):
        return suite_actions.stop_run(self.lab.lab(), run=self.id)

    def recover_and_check(self):
        """Gives the run's verdict, or None if it never began."""
        if read_summary(self.lab.pool, self.id) is None:
            assert not (self.bundle.exists() and list(self.bundle.iterdir()))
            return None
        result = finish(self.stop())
        assert flaws_of(self.bundle) == []
        assert (
            act(self.lab, suite_actions.verify, bundle=self.bundle).verdict
            == result.verdict
            != "fail"
        )
        assert started_with({RUN_VARIABLE: self.id}) == []
        assert self.id not in run_ids(self.lab.pool, only_open=True)
        assert self.done.exists() or result.verdict != "pass"
        if self.done.exists():
            assert (self.bundle / "job-a" / "runner.log").read_text() == "said [REDACTED]\n"
            assert (self.bundle / "job-a" / "out.txt").read_text() == "wrote [REDACTED]\n"
            assert "job-a/core.bin was withheld: it holds a secret" in result.findings
        return result.verdict


@MISHAPS
def test_stop_closes_the_bundle_of_a_supervisor_with_all_its_evidence(mariadb_lab, mishap):
    runs, verdicts = Runs(mariadb_lab), set()
    for _ in each_write(mishap, runs.supervise, step=1 if mishap == "kill" else 3):
        verdicts.add(runs.recover_and_check())
        assert_the_slot_can_be_handed_on(mariadb_lab)
        runs.prepare()
    assert verdicts == {None, "evidence_incomplete", "pass"}
    assert runs.recover_and_check() == "pass"


@MISHAPS
def test_a_stop_can_be_repeated_and_first_of_all_ends_the_workers(mariadb_lab, mishap):
    lab, runs = mariadb_lab, Runs(mariadb_lab, "kill -9 $PPID; exec sleep 600")
    for number in itertools.count(1, 4):  # It closes with the supervisor's code, tried above.
        assert suffers("kill", 10**6, runs.supervise)
        wait_until(lambda: started_with({RUN_VARIABLE: runs.id}), "the orphan", every=0.01)
        assert find_run(lab.pool, runs.id).current().state == "orphaned"
        was_hit = suffers(mishap, number, runs.stop)
        assert mishap == "kill" or started_with({RUN_VARIABLE: runs.id}) == []
        assert runs.recover_and_check() == "evidence_incomplete"
        assert_the_slot_can_be_handed_on(lab)
        runs.prepare()
        if not was_hit:
            break
    assert number > 10
