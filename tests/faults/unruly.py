"""What real programs do to whoever runs them. Each gives whether its job then deserves to pass."""

import os
import shutil
import signal
import sys
import time
from pathlib import Path

from tests.faults import disk
from tests.faults.journal import ask

FLOOD_LINES = 40_000
NEVER_END = ("deaf", "frozen")
_REPORT = '<testsuite name="s" tests="2"><testcase name="a"/><testcase name="b">{}'


def flood(job):
    for number in range(FLOOD_LINES):
        print("flood", number, job.password)
    sys.stdout.flush()
    return True


def garble(job):
    """No text and no line's end, and the password in two writes."""
    for part in (bytes(range(256)) * 500, job.password[:20].encode(), job.password[20:].encode()):
        os.write(2, part)
        time.sleep(0.2)
    return True


def mute(job):
    os.closerange(0, 3)
    job.live_for(1, "job")
    return True


def stdin(_):
    return sys.stdin.read() == ""


def deaf(job):
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    job.live_for_ever("deaf job")


def frozen(job):
    os.kill(os.getpid(), signal.SIGSTOP)
    job.live_for_ever("thawed job")


def killgroup(_):
    """As a shell's `trap 'kill 0' EXIT` does."""
    os.killpg(0, signal.SIGTERM)


def transaction(job):
    """A twice-forked daemon keeps a transaction open, and the job's output."""
    if os.fork() == 0:
        try:
            os.setsid()
            if os.fork() == 0:
                connection = job.stage.connect(job.facts["slot"], "state")
                ask(connection, "BEGIN")
                ask(connection, "INSERT INTO work VALUES (%s)", f"left{time.monotonic_ns()}")
                job.live_for_ever("daemon")
        finally:
            os._exit(0)
    job.live_for(0.6)
    return True


def xa(job):
    name, slot = f"left{time.monotonic_ns()}", job.facts["slot"]
    (job.stage.ended / name).touch()
    with job.stage.connect(slot, "source") as connection:
        ask(connection, "XA START %s", name)
        ask(connection, "INSERT INTO work VALUES (%s)", name)
        ask(connection, "XA END %s", name)
        ask(connection, "XA PREPARE %s", name)
    job.stage.note("XA left", slot=slot, name=name)
    return True


def hog(job):
    return not disk.fill(job.stage.lab, Path("ballast.txt")) or sys.exit("No space left")


def vanish(job):
    job.report("vanishing")
    shutil.rmtree(Path.cwd())
    return True


def litter(job):
    os.mkfifo("pipe")
    Path("login").symlink_to(job.stage.slots[job.facts["slot"]]["credentials_ref"])
    Path("loop").symlink_to(".")
    Path("result.json").write_text('{"exit_code": 0')
    Path("core").write_bytes(bytes(range(256)) + job.password.encode())
    Path(os.fsdecode(b"caf\xe9\n.txt")).write_text(job.password)
    return True


def goodreport(_):
    Path("TEST-s.xml").write_text(_REPORT.format("</testcase></testsuite>"))
    return True


def failedreport(job):
    failure = f'<failure message="{job.password}"/></testcase></testsuite>'
    Path("TEST-s.xml").write_text(_REPORT.format(failure))


def tornreport(_):
    Path("TEST-s.xml").write_text(_REPORT.format("<fail"))


def emptyreport(_):
    Path("TEST-s.xml").write_text('<testsuite name="s" tests="0"/>')


_ALL = (flood, garble, mute, stdin, deaf, frozen, killgroup, transaction, xa, hog, vanish, litter)
_ALL += (goodreport, failedreport, tornreport, emptyreport)
UNRULY = {it.__name__: it for it in _ALL}
