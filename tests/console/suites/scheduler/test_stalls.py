"""A pause of the admins is the host's doing, and no failure of xxl-job."""

import signal
import sys

from console.suites.scheduler import stalls
from console.suites.scheduler.stalls import StallWatch
from tests.console.suites.scheduler.test_judges import judged, saved
from tests.support.operating import running
from tests.support.waiting import wait_until


def test_rows_lost_while_the_admins_were_paused_are_a_gap_that_names_the_stall():
    document = saved("two-admins")
    lost = document["moments"]["steady"]["rows"][3:9]
    lost_ids, began_ms = {row["id"] for row in lost}, lost[0]["trigger_time"] * 1000
    for moment in document["moments"].values():
        moment["rows"] = [it for it in moment["rows"] if it["id"] not in lost_ids]
        moment["markers"] = [it for it in moment["markers"] if it["log_id"] not in lost_ids]
    unexplained, _ = judged(document)
    assert (unexplained.verdict, unexplained.findings) == ("fail", ("rowsIn22s is 5; expected 11",))
    stall = {"from_ms": began_ms, "until_ms": began_ms + 12_000}
    document["stalls"] = [{"process": name, **stall} for name in ("admin-1", "admin-2")]
    explained, _ = judged(document)
    assert explained.verdict == "evidence_incomplete"
    assert explained.findings[0].startswith("admin-1 stalled for 12 s from ")
    assert judged(saved("two-admins") | {"stalls": document["stalls"]})[0].verdict == "pass"


def test_a_paused_process_is_seen_to_stall_until_it_runs_again(monkeypatch):
    monkeypatch.setattr(stalls, "STALL_MS", 300)
    with running(sys.executable, "-c", "import time\nwhile True: time.sleep(0.02)") as admin:
        watch = StallWatch(lambda: {"admin-1": admin.pid})
        admin.send_signal(signal.SIGSTOP)
        wait_until(
            lambda: [it for it in watch.since(0) if it.until_ms - it.from_ms > 1000],
            "one stall that outlasts many looks",
            every=0.02,
        )
        admin.send_signal(signal.SIGCONT)
        wait_until(lambda: not watch.since(watch.since(0)[-1].until_ms), "its end", every=0.02)
        assert {it.process for it in watch.since(0)} == {"admin-1"}
