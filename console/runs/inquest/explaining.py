"""Working out a case's cause as it ends, and putting it among its files."""

import shutil
import time
from contextlib import suppress

from console.base import files
from console.base.errors import as_lab_error
from console.base.redaction import SECRETS
from console.base.text import counted
from console.evidence.bundle import redacted_json
from console.evidence.causes.logs import crash_in, last_lines
from console.evidence.causes.records import CAUSE_NAME, Cause
from console.evidence.causes.sightings import Sighting
from console.evidence.causes.wording import Clues, cause_of
from console.evidence.tests import tests_in
from console.runs.case import CaseRun
from console.runs.inquest.last_look import LOOK_FOLDER, source_of

_FEWEST_LEAKED = 5
"""Short programs leave a session or two to their exit, and do no harm."""


def explain(case: CaseRun) -> None:
    """For a case that passed and leaked nothing, this reads and writes no file."""
    seen, run = case.run.sightings.take(case.name), case.run
    if not case.outcome.workers:
        return
    to_save = {
        f"{LOOK_FOLDER}/{name}": data
        for name, data in (case.last_look.files if case.last_look else {}).items()
    }
    cause = None
    if case.lines == (case.name,) and not run.line(case.name).cause:
        if case.passed is not True and (cause := _of_failure(case, seen)):
            said = SECRETS.text(cause.sentence)
            run.update_case(case.name, cause=said, cause_is_a_finding=cause.is_bare_test)
            run.log(f"{case.name}: {cause.sentence}")
        elif cause := _of_leak(case, seen):
            run.note(f"{case.name}: {cause.sentence}")
            case.detail("; ".join(filter(None, [run.line(case.name).detail, cause.sentence])))
    try:
        for name, data in (to_save | ({CAUSE_NAME: redacted_json(cause)} if cause else {})).items():
            files.private_folder((case.staging / name).parent)
            files.replace(case.staging / name, data)
    except OSError as error:
        run.note(f"{case.name}: what explains its end could not be saved: {as_lab_error(error)}")
    case.last_look = case.first_check = case.last_check = None


def _of_failure(case: CaseRun, seen: Sighting) -> Cause | None:
    """None where no worker is to blame. The suite's own findings then say why."""
    workers, look = case.outcome.workers, case.last_look
    tests = [test for test in tests_in(case.staging) if test.outcome == "failed"]
    worker = next((it for it in workers if it.timed_out), workers[-1])
    if not (look or tests or (worker.exit_code and not worker.signalled)):
        return None
    lines = last_lines(worker.raw_log)
    _keep_crash_log(case, lines)
    clues = Clues(
        case.name,
        look.taken_ns if look else worker.exit_ns or time.time_ns(),
        worker.exit_code,
        look.why if look else "",
        worker.log_name,
        lines,
        tests,
        look.jvms if look else (),
        look.servers if look else (),
        (*filter(None, [seen.leak]), *seen.diagnoses),
        seen.heaps,
        seen.most_sessions,
        seen.lock,
        look.pythons if look else (),
    )
    return cause_of(clues, source_of(case.run))


def _keep_crash_log(case: CaseRun, lines: list[str]) -> None:
    """The JVM writes it to its working folder, which need not be the case's."""
    crash = crash_in(lines)
    if crash and crash.log and files.is_regular(crash.log):
        with suppress(OSError):
            shutil.copyfile(crash.log, case.staging / crash.log.name)


def _of_leak(case: CaseRun, seen: Sighting) -> Cause | None:
    if not (leak := seen.leak):
        if (unclosed := _unclosed_sessions(case)) < _FEWEST_LEAKED:
            return None
        sentence = f"It leaked {unclosed} sessions, which it never closed"
        return Cause(1, case.name, "connection_leak", sentence, time.time_ns())
    sentence = f"It leaked connections, and held {counted(seen.most_sessions, 'session')} at once"
    return Cause(1, case.name, leak.kind, sentence, time.time_ns(), leak.pid, leak.server)


def _unclosed_sessions(case: CaseRun) -> int:
    """A server counts the clients that go without saying goodbye. So does a kill."""
    before, after = case.first_check, case.last_check
    if not (before and after) or any(it.signalled for it in case.outcome.workers):
        return 0
    return sum(
        max(0, now.reading.counters.get("aborted", 0) - was.reading.counters.get("aborted", 0))
        for was, now in zip(before.servers, after.servers, strict=True)
        if was.reading and now.reading and "aborted" in was.reading.counters
    )
