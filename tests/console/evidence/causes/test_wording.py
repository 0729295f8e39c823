import subprocess
import sys
import zipfile

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.base.redaction import SECRETS
from console.evidence.causes.logs import TAIL_BYTES, last_lines
from console.evidence.causes.records import CAUSE_NAME, Cause, JvmThreads
from console.evidence.causes.sources import FrozenSource
from console.evidence.causes.threads import grouped, threads_as_lines
from console.evidence.causes.wording import Clues, cause_of
from console.evidence.diagnoses import episodes, saved_diagnoses
from console.evidence.verdict import Test as Result
from console.runs.jobs import junit_xml
from console.watch.snapshot import Diagnosis
from probes.host.jvm.dumps import Frame, JavaThread
from probes.records import LockWait, ServerReading
from tests.support.bundles import record
from tests.support.projects import project
from tests.support.screens import NOON, server, session, snapshot

NO_SOURCE = FrozenSource(None)
DRIVER = Frame("com.mysql.cj.NativeSession.execSQL", "NativeSession.java", 7)
TAKE = Frame("shop.Stock.take", "Stock.java", 2)


def sentence(log="", code=1, **clues):
    return cause_of(Clues("case", 0, code, lines=log.splitlines(), **clues), NO_SOURCE).sentence


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("", "Exited with code 1"),
        (
            "[INFO] x\n[ERROR] COMPILATION ERROR :\n[ERROR] A.java:[3,1] no symbol\n"
            "[ERROR] [Help 1] http://example.invalid/MojoFailureException",
            "Exited with code 1: its log says “A.java:[3,1] no symbol”",
        ),
        (
            "java.lang.OutOfMemoryError: caught\n\tat a.B.c(B.java:1)\n"
            'Exception in thread "main" a.b.LateException\n\tat a.B.d(B.java:9)',
            "Exited with code 1: LateException at B.java:9",
        ),
        (
            "12:00 WARN retrying: java.sql.SQLException: gone\nbye",
            "Exited with code 1: its last exception was SQLException (gone)",
        ),
        (
            "Exception: java.lang.OutOfMemoryError thrown from the UncaughtExceptionHandler "
            'in thread "main"',
            "Exited with code 1: OutOfMemoryError",
        ),
        (
            "# A fatal error has been detected by the Java Runtime Environment:\n#\n"
            "#  SIGSEGV (0xb) at pc=0x7f, pid=3, tid=4\n# Problematic frame:\n"
            "# C  [libz.so+0x1]  inflate\n# /work/hs_err_pid3.log",
            "Exited with code 1: the JVM crashed with SIGSEGV (0xb) in [libz.so+0x1] inflate; "
            "see hs_err_pid3.log",
        ),
    ],
)
def test_what_a_log_says(log, expected):
    assert sentence(log) == expected


def test_failed_tests_come_before_whatever_the_build_tool_threw():
    trace = "x\n\tat org.junit.Assert.fail(Assert.java:1)\n\tat shop.RaceTest.race(RaceTest.java:9)"
    tests = [Result("race", "failed", 1, "expected 0\nbut 3", trace), Result("other", "failed")]
    assert sentence("org.apache.maven.MojoFailureException: no", tests=tests) == (
        "race failed at RaceTest.java:9 (expected 0); other failed too"
    )


def test_a_test_that_was_locked_out_comes_first_with_the_holder():
    tests = [Result(name, "failed", 1, name) for name in ("sum", "Lock wait timeout", "tax")]
    lock = Diagnosis("lock_wait", "", "a/source", 7, last_statement="UPDATE stock SET n = 0")
    assert sentence(tests=tests, last_lock=lock) == (
        "Lock wait timeout failed (Lock wait timeout); session 7 held the lock, "
        "after UPDATE stock SET n = 0; 2 other tests failed too"
    )


@pytest.mark.parametrize("style", ["auto", "short", "native"])
@pytest.mark.parametrize(
    ("helper", "expected"),
    [
        (
            "import json\ndef book():\n    json.loads('x')\n",
            "tests.test_it.test_it failed at db.py:3 from test_it.py:3 (json.decoder.JSONDecodeE",
        ),
        (
            "import no_such_driver\n",
            "tests.test_it failed at db.py:1 from test_it.py:1 (ModuleNotFoundError: No module nam",
        ),
    ],
)
def test_pytests_failure_is_placed_in_the_projects_own_lines(tmp_path, helper, expected, style):
    files = {"db.py": helper, "tests/test_it.py": "import db\ndef test_it():\n    db.book()\n"}
    folder = project(tmp_path / "shop", files)
    with zipfile.ZipFile(tmp_path / "source.zip", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    options = [f"--tb={style}", f"--junitxml={tmp_path / 'report.xml'}"]
    subprocess.run([sys.executable, "-m", "pytest", *options], cwd=folder, capture_output=True)
    clues = Clues("case", 0, 1, tests=list(junit_xml.read_report(tmp_path / "report.xml")))
    cause = cause_of(clues, FrozenSource(tmp_path / "source.zip"))
    assert cause.sentence.startswith(expected) and cause.source.path == "db.py"


def test_a_long_trace_keeps_the_projects_own_places(tmp_path):
    library = "/env/lib/python3.11/site-packages/orm/base.py:7: in execute\n    run()\n" * 2000
    trace = f"{library}tests/test_it.py:3: in test_it\nshop/db.py:9: in book\n{library}E   Error"
    report = tmp_path / "report.xml"
    failure = f"<failure message='Error'>{trace}</failure>"
    report.write_text(f"<testsuite><testcase name='it'>{failure}</testcase></testsuite>")
    assert sentence(tests=list(junit_xml.read_report(report))) == "it failed at db.py:9 (Error)"


def test_where_the_system_hides_sockets_the_threads_in_a_driver_are_listed_with_why():
    threads = [JavaThread(name, 1, "RUNNABLE", (DRIVER, TAKE)) for name in ("one", "two")]
    jvm = JvmThreads(7, grouped(threads, {}, NO_SOURCE), not_joined="it is forbidden")
    lines = [text for text, _ in threads_as_lines(jvm)]
    assert lines[1:3] == [
        "Inside a driver: one, two.",
        "Their sessions are unknown, because it is forbidden.",
    ]
    sessions = (session(1), session(2, "UPDATE"), session(3, "ALTER", seconds=1))
    sessions += (session(4, "BEGIN"), session(5, "UPDATE elsewhere", seconds=0))
    waits = (LockWait(2, 1, "row lock"), LockWait(3, 2, "metadata lock"), LockWait(5, 4))
    reading = ServerReading(server().identity, 1, sessions, (), (), {}, waits, {}, {})
    assert sentence(killed="Timed out", jvms=[jvm], servers=[reading]) == (
        "Timed out: a thread waits at Stock.java:2 for a row lock, held by session 1, "
        "which has been idle for 3 s; 1 more waits too"
    )


def test_a_busy_jobs_passing_wait_is_not_why_it_timed_out():
    sessions = (session(1, "COMMIT", seconds=0), session(2, "UPDATE", seconds=1))
    waits = (LockWait(2, 1, "row lock"),)
    reading = ServerReading(server().identity, 1, sessions, (), (), {}, waits, {}, {})
    jvm = JvmThreads(7, grouped([JavaThread("main", 1, "RUNNABLE", (TAKE,))], {}, NO_SOURCE))
    assert sentence(killed="Timed out", jvms=[jvm], servers=[reading]) == (
        "Timed out: thread main was running at Stock.java:2"
    )


def thrown_in_a_helper(tmp_path, exception, **clues):
    with zipfile.ZipFile(tmp_path / "source.zip", "w") as archive:
        archive.writestr("a/Db.java", "open();\nretry();\n")
        archive.writestr("a/Main.java", "\n  Db.run();\n")
    own = ["a.Db.go(Db.java:1)", "a.Db.run(Db.java:2)", "a.Main.m(Main.java:2)"]
    lines = [f'Exception in thread "main" {exception}']
    lines += [f"\tat {it}" for it in (DRIVER, *own, "java.lang.Thread.run(Thread.java:8)")]
    return cause_of(Clues("c", 0, 1, lines=lines, **clues), FrozenSource(tmp_path / "source.zip"))


def test_a_wait_that_the_server_ended_names_the_helpers_caller_and_the_holder(tmp_path):
    held = Diagnosis("lock_wait", "", "a/source", 18)
    exception = "java.sql.SQLException: Lock wait timeout exceeded"
    cause = thrown_in_a_helper(tmp_path, exception, last_lock=held)
    assert cause.sentence == (
        "Exited with code 1: SQLException at Db.java:1 from Main.java:2 "
        "(Lock wait timeout exceeded); session 18 held the lock"
    )
    assert (cause.kind, cause.session) == ("lock_wait", 18)
    assert [it.text for it in cause.source.callers] == ["retry();", "Db.run();"]
    assert thrown_in_a_helper(tmp_path, "a.LateException", last_lock=held).kind == "exception"


def test_a_leak_has_its_line_and_hides_no_other_death(tmp_path):
    leak = {"diagnoses": [Diagnosis("connection_leak", "")], "most_sessions": 30}
    full = thrown_in_a_helper(tmp_path, "java.sql.SQLException: Too many connections", **leak)
    assert full.kind == "connection_leak"
    assert full.sentence.endswith("at once; SQLException at Db.java:1 from Main.java:2")
    other = thrown_in_a_helper(tmp_path, "java.lang.NullPointerException", **leak)
    assert other.kind == "exception"
    assert other.sentence.endswith("it leaked connections, and held 30 sessions at once")


def test_an_episode_keeps_the_process_that_has_just_died():
    named = Diagnosis("lock_wait", "It is pid 7.", "a/source", 18, pid=7, since_ns=1)
    orphan = Diagnosis("lock_wait", "It is lab at 127.0.0.1.", "a/source", 18, since_ns=1)
    assert episodes(snapshot(diagnoses=(it,)) for it in (orphan, named, orphan)) == (named,)


def test_a_cause_takes_the_date_and_statement_of_its_own_holder(tmp_path):
    waits = [
        Diagnosis("lock_wait", "", "a/source", it, case="x", since_ns=it, last_statement=f"DO {it}")
        for it in (37, 38)
    ]
    record(tmp_path / "snapshots.rec", [snapshot(diagnoses=tuple(waits))])
    (tmp_path / "x").mkdir()
    cause = Cause(1, "x", "lock_wait", "Stopped", NOON, session=38)
    (tmp_path / "x" / CAUSE_NAME).write_bytes(msgspec.json.encode(cause))
    found = [(it.message, it.since_ns, it.last_statement) for it in saved_diagnoses(tmp_path)]
    assert found == [("x: Stopped.", 38, "DO 38"), ("", 37, "DO 37")]


def test_an_event_keeps_its_first_words():
    told = [
        Diagnosis("deadlock", f"A deadlock {it}s ago.", "a/source", since_ns=1) for it in (1, 50)
    ]
    assert episodes(snapshot(diagnoses=(it,)) for it in told) == (told[0],)


def test_a_frame_finds_its_own_file_and_no_namesake(tmp_path):
    with zipfile.ZipFile(tmp_path / "source.zip", "w") as archive:
        archive.writestr("core/src/shop/Stock.java", "\ufeffone\r\n\ttwo\r\n")
        archive.writestr("core/src/old/Stock.java", "wrong\nwrong\n")
    source = FrozenSource(tmp_path / "source.zip")
    frame, lines = source.first_own([Frame("vendor.Stock.go", "Stock.java", 1), DRIVER, TAKE])
    assert (frame, lines.numbered()) == (TAKE, [(1, "one"), (2, "    two")])
    assert source.lines_at(Frame("shop.Stock.take", "Stock.java", 3)) is None


def test_no_part_of_a_secret_is_quoted_from_a_log(tmp_path):
    SECRETS.add(secret := "correct-horse-battery-staple")
    filler = "x" * (TAIL_BYTES - 50)
    (tmp_path / "log").write_text(f"{secret}\n{filler}\n\x1b[31m{secret}\x1b[0m\n")
    lines = last_lines(tmp_path / "log")
    assert lines[-1] == "[REDACTED]"
    assert not any("staple" in line for line in lines)


_PIECES = [
    *("Traceback (most recent call last):", '  File "a/b.py", line 3, in c', "Caused by: a.BError"),
    *("# A fatal error has been detected", "# Problematic frame:", "#", "\tat a.B.c(B.java:1)"),
    'Exception in thread "x" java.lang.OutOfMemoryError: Metaspace',
]


@given(
    st.lists(st.sampled_from(_PIECES) | st.text(max_size=400)),
    st.none() | st.integers(-70, 255),
    st.sampled_from(["", "Timed out"]),
)
def test_any_log_gives_one_short_line(lines, code, killed):
    said = cause_of(Clues("case", 0, code, killed, lines=lines), NO_SOURCE).sentence
    assert 0 < len(said) < 800
    assert len(said.splitlines()) == 1


def test_a_quoted_statement_is_never_cut_inside_a_secret():
    SECRETS.add(secret := "d41d8cd98f00b204e9800998ecf8427e")
    sessions = (session(1, f"SELECT {'1' * 130}, '{secret}', {'2' * 50}"),)
    reading = ServerReading(server().identity, 1, sessions, (), (), {}, (), {}, {})
    said = sentence(killed="Timed out", servers=[reading])
    assert "for SELECT 111" in said and secret[:8] not in said
