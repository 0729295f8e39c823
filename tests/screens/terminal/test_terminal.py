"""The installed command on a pseudo-terminal."""

import base64
import os
import re
import signal
import subprocess
import sys
import termios

import psutil
import pytest
from textual.drivers._writer_thread import MAX_QUEUED_WRITES

from console.lab.leases.store import read_lease
from console.watch.recording.writer import Recorder
from tests.support.labs import LABDECK, execute, run_labdeck
from tests.support.operating import run_arguments, wait_for_log
from tests.support.screens import session, snapshot
from tests.support.terminal import Terminal
from tests.support.waiting import wait_until


@pytest.fixture
def recording(tmp_path):
    with Recorder(tmp_path / "one.rec") as recorder:
        recorder.add(snapshot(sessions=(session(1, "SELECT 7"), session(2, "\x1b]0;title\x07"))))
    return [LABDECK, "replay", tmp_path / "one.rec"]


def test_copy_sends_osc_52_and_offers_a_file(recording):
    with Terminal(recording, env={"DISPLAY": "", "PATH": ""}) as terminal:
        terminal.wait_for("SELECT 7")
        terminal.send("y")
        terminal.wait_for("sent to the terminal. Press w to save it to a file.")
        (sent,) = re.findall(rb"\x1b]52;c;([^\x07]*)\x07", terminal.output)
        assert base64.b64decode(sent) == b"SELECT 7"
        assert b"\x1b]0;title" not in terminal.output
        terminal.send("q")
        assert terminal.wait_for_exit() == 0


def test_lines_written_over_others_leave_nothing_behind(tmp_path):
    statements = {number: f"SELECT {number}{'x' * (number * 7 % 50)};" for number in range(1, 61)}
    with Recorder(tmp_path / "many.rec") as recorder:
        recorder.add(snapshot(sessions=tuple(session(*each) for each in statements.items())))
    with Terminal([LABDECK, "replay", tmp_path / "many.rec"], 160, 24) as terminal:
        terminal.wait_for("SELECT 1x")
        terminal.send("end")
        terminal.wait_for(statements[60])
        terminal.send("home")
        terminal.wait_for(statements[1])
        terminal.pump(0.5)
        shown = dict(re.findall(r"(?m)^ +(\d+) .*?  (SELECT .*)$", terminal.text()))
        assert len(shown) > 10 and shown == {id: statements[int(id)] for id in shown}
        assert len({row[159].bg for row in terminal.screen.buffer.values()}) == 3  # Bars, cursor.


def test_no_color_sends_no_colour_and_still_marks_the_selection(recording):
    with Terminal(recording, 80, 24, env={"NO_COLOR": "1"}) as terminal:
        terminal.wait_for("SELECT 7")
        row = next(y for y, line in enumerate(terminal.text().splitlines()) if "SELECT 7" in line)
        assert [terminal.screen.buffer[y][1].reverse for y in (row, row + 1)] == [True, False]
        terminal.send("w")
        terminal.wait_for("Save the selection")
        assert not re.search(rb"\x1b\[[\d;]*\b(38|48|3[0-7]|4[0-7])\b[\d;]*m", terminal.output)


def test_the_theme_comes_from_the_config_and_a_key_switches_it(recording, tmp_path):
    (tmp_path / "labdeck.toml").write_text('[console]\ntheme = "light"\n')
    with Terminal(recording, 80, 24, cwd=tmp_path) as terminal:
        terminal.wait_for("SELECT 7")
        assert terminal.screen.buffer[20][5].bg == "fbfbfa"
        terminal.send("\x14")
        terminal.wait_for(lambda _: terminal.screen.buffer[20][5].bg == "14171c")


def test_bytes_that_are_not_utf_8_do_not_end_the_console(recording):
    with Terminal(recording) as terminal:
        terminal.wait_for("SELECT 7")
        os.write(terminal._fd, b"\xff\xfe")
        wait_until(
            lambda: terminal.send("?") or terminal.pump(0.5, lambda: "Keys" in terminal.text())
        )


def test_a_closed_terminal_ends_the_console_and_not_the_run(mariadb_lab):
    lab = mariadb_lab
    script = "print('under way', flush=True); time.sleep(600)"
    run = lab.cli(*run_arguments(lab, {"hold": script}), "--detach").json["run"]
    try:
        wait_for_log(lab, run, "under way")
        lease = read_lease(lab.pool, "a").id
        # Behind a shell that ignores the hangup, the console is sent no signal at all.
        command = ["sh", "-c", '"$0"; echo $? > code', LABDECK]
        with Terminal(command, env=lab.environment, cwd=lab.folder, ignore_hangup=True) as terminal:
            terminal.wait_for("running")
            terminal.hang_up()
            terminal.process.wait(30)
        assert (lab.folder / "code").read_text() == "0\n"
        (slot, _) = lab.cli("status", "--json").json["slots"]
        assert (slot["state"], slot["lease"]["id"]) == ("running", lease)
    finally:
        lab.cli("stop", run)


@pytest.mark.parametrize("ignore_hangup", [False, True])
def test_a_hangup_ends_a_console_that_leads_its_session(recording, ignore_hangup):
    with Terminal(recording, ignore_hangup=ignore_hangup) as terminal:
        terminal.wait_for("SELECT 7")
        terminal.hang_up()
        assert terminal.process.wait(30) == 0


@pytest.mark.parametrize("stop", [signal.SIGSTOP, signal.SIGTSTP])
def test_it_goes_on_after_being_stopped_and_continued(recording, stop):
    with Terminal(recording) as terminal:
        terminal.wait_for("SELECT 7")
        process = psutil.Process(terminal.pid)
        process.send_signal(stop)
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
        terminal.catch_up()
        terminal.screen.reset()
        process.send_signal(signal.SIGCONT)
        terminal.wait_for("SELECT 7")
        terminal.send("q")
        assert terminal.wait_for_exit(30) == 0


def test_keys_work_and_quit_ends_it_while_a_server_hangs(mariadb_lab):
    mariadb_lab.connect()
    pid = mariadb_lab.server_pid()
    with Terminal([LABDECK], env=mariadb_lab.environment) as terminal:
        terminal.wait_for("Sleep")
        os.kill(pid, signal.SIGSTOP)
        try:
            terminal.wait_for(lambda text: re.search(r"a/source +unknown", text))
            terminal.send("?")
            terminal.wait_for("Keys")
            terminal.send("q", "q")
            assert terminal.wait_for_exit(30) == 0
        finally:
            os.kill(pid, signal.SIGCONT)
        assert b"Traceback" not in terminal.output


def test_sampling_goes_on_while_nothing_reads_the_terminal(mariadb_lab):
    """A console that stopped with it would hold its connections, and block a release."""

    def visits():
        return int(execute(witness, "SHOW GLOBAL STATUS LIKE 'Connections'")[0][1])

    mariadb_lab.configure("[watch]\ninterval_seconds = 0.25")
    witness = mariadb_lab.connect()
    with Terminal([LABDECK], env=mariadb_lab.environment) as terminal:
        terminal.wait_for("Sleep")
        far_end = os.open(psutil.Process(terminal.pid).terminal(), os.O_RDWR | os.O_NOCTTY)
        termios.tcflow(far_end, termios.TCOOFF)
        before = visits()
        wait_until(lambda: visits() > before + MAX_QUEUED_WRITES + 5, "more samples", seconds=60)
        terminal.process.terminate()
        assert terminal.process.wait(30) == 0
        os.close(far_end)


def test_the_sql_key_hands_over_the_terminal_and_takes_it_back(mariadb_lab):
    mariadb_lab.cli("acquire", "a")
    with Terminal([LABDECK], env=mariadb_lab.environment) as terminal:
        terminal.wait_for("leased")
        terminal.send("c")
        terminal.wait_for("SQL client on slot a")
        terminal.send("right", "enter")
        terminal.wait_for("a/state (none)>")
        terminal.send("CREATE DATABASE typed_here;\r")
        terminal.wait_for("Query OK")
        terminal.send("exit\r")
        terminal.wait_for("Overview")
        terminal.send("6")
        terminal.wait_for("acquired")
    assert ("typed_here",) in execute(mariadb_lab.connect(role="state"), "SHOW DATABASES")
    assert mariadb_lab.pool.slot("a").login("state").password.encode() not in terminal.output


def test_without_a_terminal_it_says_what_to_use(mariadb_lab):
    refused = mariadb_lab.cli()
    assert refused.returncode == 2 and "needs a terminal" in refused.stderr


def test_a_wrong_key_in_the_config_is_named_before_the_screen_opens(recording, tmp_path):
    (tmp_path / "labdeck.toml").write_text('[console.keys]\nrelease = "a"\nstop = "a"\n')
    refused = run_labdeck(*recording[1:], cwd=tmp_path)
    assert refused.returncode == 2
    assert "labdeck.toml [console.keys]: 'a' is both release and stop" in refused.stderr


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("screens.entry.main screens.entry.top screens.entry.demo", "textual rich"),
        (
            "screens.terminal.app screens.shell.alerts screens.views.overview",
            "polars asyncssh asyncpg aiobotocore aiohttp jinja2 rattler pygments.lexers.sql",
        ),
    ],
)
def test_the_first_screen_and_the_headless_commands_import_nothing_heavy(modules, unwanted):
    code = f"import sys, {', '.join(modules.split())}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not set(loaded.stdout.split()) & set(unwanted.split())
