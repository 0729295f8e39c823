"""A commit inside a procedure is out of a relay's reach, and a sweep must say so."""

import pytest

from console.suites.faults.records import Aim, Trial
from console.suites.faults.relay.procedures import hides_commits, outline
from console.suites.faults.relay.statements import statements_of
from console.suites.faults.relay.transactions import Sent, Session
from console.suites.faults.trials.tap import Tap, Taps
from tests.support.sweeps import python, sweep, write_plan

PUT = "INSERT INTO t VALUES (REPLACE('commit', 'a', 'b')) ON DUPLICATE KEY UPDATE n = 1;"
WORKER = """
import sys
statement = sys.argv.pop()
from copiers import connect, run
run(connect("state"), statement)
"""


@pytest.mark.parametrize(
    ("query", "body", "hides"),
    [
        ("CALL d.p(1)", PUT, False),
        ("CALL p", f"START TRANSACTION; WHILE 1 DO {PUT} END WHILE; COMMIT; -- commit", False),
        ("BEGIN; CALL p()", PUT + PUT, False),
        ("EXECUTE s", None, False),
        ("CALL p()", PUT + PUT, True),
        ("BEGIN; CALL p()", f"{PUT} COMMIT; {PUT}", True),
        ("CALL p()", f"a: LOOP START TRANSACTION; {PUT} COMMIT; END LOOP;", True),
        ("CALL p()", "CALL q();", True),
        ("CALL p()", None, True),
        ("CALL unknown()", PUT, True),
        (f"BEGIN NOT ATOMIC {PUT} {PUT} END", None, True),
    ],
)
def test_only_a_body_that_commits_at_most_once_is_trusted(query, body, hides):
    session = Session()
    for statement in statements_of(query.encode()):
        session, commit = session.after(Sent(statement))
    assert hides_commits(commit, {"p": outline(body)}) == hides


def test_a_call_that_was_safe_in_a_transaction_is_judged_again_outside_one():
    trial = Trial(1, Aim("no-fault"), False, None, 0)
    tap, session = Tap(Taps(trial), "state", frozenset(), {"p": outline(PUT + PUT)}), Session()
    for statement in statements_of(b"BEGIN; CALL p(); COMMIT; CALL p(); CALL p()"):
        session, commit = session.after(Sent(statement))
        if commit:
            tap.approaching(None, commit)
            tap.committed(commit)
    assert trial.uncut == ["CALL p"]


@pytest.mark.parametrize(("commits", "code"), [(1, 0), (2, 3)])
def test_a_sweep_passes_only_if_no_commit_was_out_of_reach(mariadb_lab, tmp_path, commits, code):
    body = "UPDATE sink.sound_at SET id = 1; COMMIT;" * commits
    steps = {
        "setup": python("-c", WORKER, "seed", f"CREATE PROCEDURE sink.apply() BEGIN {body} END"),
        "work": python("-c", WORKER, "work", "CALL sink.apply()"),
    }
    plan = write_plan(tmp_path, check=python("-c", ""), sweep={"faults": ["kill-after"]}, **steps)
    done, _ = sweep(mariadb_lab, plan)
    said = any("inside CALL sink.apply" in it for it in done.json["findings"])
    assert (done.returncode, said) == (code, commits > 1), done.json["findings"]
