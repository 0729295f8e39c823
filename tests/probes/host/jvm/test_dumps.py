import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.system.attaching import thread_dump
from probes.host.jvm.dumps import MAX_NAME, Frame, JavaThread, parse_dump, parse_frame
from probes.host.jvm.socket_waits import tasks_by_port
from probes.host.processes import identify, read_process
from probes.records import ProbeError, ProcessId
from tests.support.jvms import line_of, patient
from tests.support.waiting import DEADLINE_SECONDS, eventually

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows this")


def own_frame(thread):
    return next(it for it in thread.frames if it.in_application)


async def threads_of(process):
    return parse_dump(await thread_dump(identify(process.pid), DEADLINE_SECONDS))


@pytest.mark.slow
@pytest.mark.parametrize("which", ["oldest", "newest"])
async def test_deadlocks_are_flagged_and_a_thread_that_only_waits_is_not(patient_classes, which):
    with patient(patient_classes, "deadlock", which=which) as jvm:
        threads = await threads_of(jvm)
        assert len(await threads_of(jvm)) == len(threads)  # Over the socket that is open by now.
    circles = {}
    for thread in threads:
        circles.setdefault(thread.deadlock, []).append(thread.name)
    assert {"main", "bystander"} <= set(circles.pop(None))
    assert sorted(circles.values()) == [["left", 'right "one"'], ["twin", "twin"]]
    left = next(it for it in threads if it.name == "left")
    assert left.state == "BLOCKED"
    assert own_frame(left).place == f"Patient.java:{line_of('// the deadlock')}"


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize("which", ["oldest", "newest"])
async def test_each_socket_leads_to_the_thread_that_is_blocked_on_it(patient_classes, which):
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        patient(patient_classes, "sockets", server.getsockname()[1], which=which) as jvm,
    ):
        await eventually(lambda: len(tasks_by_port(jvm.pid)) == 2)
        names = {it.task: it.name for it in await threads_of(jvm)}
        for port, task in tasks_by_port(jvm.pid).items():
            assert names[task] == f"port-{port}"


async def test_a_program_that_is_only_called_java_is_never_signalled(tmp_path):
    impostor = shutil.copy(shutil.which("sleep"), tmp_path / "java")
    with subprocess.Popen([impostor, "600"]) as process:
        with pytest.raises(ProbeError, match=r"not a HotSpot JVM|no counters"):
            await thread_dump(identify(process.pid), 1)
        process.terminate()
    assert process.returncode == -signal.SIGTERM


@on_linux
@pytest.mark.slow
async def test_a_jvm_that_would_die_of_the_signal_is_never_sent_it(patient_classes):
    with patient(patient_classes, "garbage", 1000, options=["-Xrs"]) as jvm:
        await eventually(lambda: os.path.exists(f"/tmp/.java_pid{jvm.pid}"))  # noqa: PTH110
        assert await threads_of(jvm)
        os.unlink(f"/tmp/.java_pid{jvm.pid}")  # noqa: PTH108 (as a cleaner of /tmp does)
        with pytest.raises(ProbeError, match="does not handle the signal"):
            await thread_dump(identify(jvm.pid), 1)
        assert jvm.poll() is None


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize("counters", ["-XX:+UsePerfData", "-XX:-UsePerfData"])
async def test_a_jvm_that_forbids_attaching_is_left_alone(patient_classes, counters):
    options = ["-XX:+DisableAttachMechanism", counters]
    with (
        patient(patient_classes, "garbage", 1000, options=options) as jvm,
        pytest.raises(ProbeError, match="DisableAttachMechanism"),
    ):
        await thread_dump(identify(jvm.pid), 1)


@pytest.mark.slow
async def test_neither_a_suspended_jvm_nor_the_next_holder_of_a_pid_is_woken(patient_classes):
    with patient(patient_classes, "garbage", 1000) as jvm:
        own = identify(jvm.pid)
        with pytest.raises(ProbeError, match="has ended"):
            await thread_dump(ProcessId(own.boot, own.pid, own.start - 1), 1)
        jvm.send_signal(signal.SIGSTOP)
        await eventually(lambda: read_process(jvm.pid).state == "T")
        with pytest.raises(ProbeError, match="suspended"):
            await thread_dump(own, 1)
        assert read_process(jvm.pid).state == "T"


_identifier = st.from_regex(r"[a-zA-Z_$<][\w$>]{0,8}", fullmatch=True)
_frames = st.builds(
    Frame,
    st.lists(_identifier, min_size=2, max_size=4).map(".".join),
    _identifier.map("{}.java".format),
    st.none() | st.integers(1, 99999),
)
_threads = st.builds(
    JavaThread,
    st.text(max_size=20).filter(lambda name: '\n\n"' not in name),
    st.integers(1, 2**22),
    st.sampled_from(["RUNNABLE", "BLOCKED", "WAITING"]),
    st.lists(_frames, max_size=4).map(tuple),
    st.booleans(),
    st.none(),
    st.none(),
)


def printed(threads, modern):
    text = "2026-01-01 00:00:00\nFull thread dump OpenJDK 64-Bit Server VM:\n\n"
    for it in threads:
        text += '"VM Thread" os_prio=0 cpu=1ms tid=0x00007f nid=0x1 runnable  \n\n'
        text += f'"{it.name}" #7 {f"[{it.task}] " * modern}{"daemon " * it.daemon}prio=5 os_prio=0 '
        text += f"cpu=1.2ms tid=0x00007f nid={it.task if modern else hex(it.task)} waiting [0x0]\n"
        text += f"   java.lang.Thread.State: {it.state} (on object monitor)\n"
        for frame in it.frames:
            text += f"\tat {str(frame).replace('(', '(java.base@17.0.1/' if modern else '(')}\n"
            text += "\t- locked <0x00000000fc0> (a java.lang.Object)\n"
        text += "\n"
    return text


@given(st.lists(_threads, max_size=4), st.booleans())
def test_any_threads_come_back_as_they_were_printed(threads, modern):
    assert parse_dump(printed(threads, modern)) == tuple(threads)


@given(st.lists(_threads, max_size=3), st.integers(0, 900), st.text(max_size=30))
def test_a_dump_that_breaks_off_gives_the_threads_before_the_break(threads, cut, junk):
    text = printed(threads, False)[:cut] + junk + "\nFound one Java-level deadlock:\n" + junk
    whole = parse_dump(text)[:-1]
    assert whole == tuple(threads[: len(whole)])


@pytest.mark.parametrize("name", ["SELECT 1\n\nFROM t", 'a\n"b"c', "long " * 999], ids=len)
def test_a_thread_named_after_its_query_is_seen_in_its_deadlock(name):
    listing = report = ""
    for own, other, lock in (("idle", name, 1), (name, "b", 2), ("b", name, 1)):
        listing += f'"{own}" #7 prio=5 os_prio=0 nid=9 \n\t- waiting to lock <0x{lock}>\n\n'
        report += f'"{own}":\n  waiting to lock monitor 0x7 (object 0x{lock}, a A),\n'
        report += f'  which is held by "{other}"\n\n'
    threads = parse_dump(f"{listing}\nFound one Java-level deadlock:\n=====\n{report}")
    expected = [("idle", None), (name[:MAX_NAME], 1), ("b", 1)]
    assert [(it.name, it.deadlock) for it in threads] == expected


def test_the_application_begins_where_the_jdk_and_the_driver_end():
    lines = [
        "\tat java.base/sun.nio.ch.Net.poll(Native Method)",
        "\tat com.mysql.cj.NativeSession.execSQL(NativeSession.java:1)",
        "\tat shop.Sick$$Lambda$1/0x0000000800c01000.run(Unknown Source)",
        "\tat app//shop.Sick.lambda$main$1(Sick.java:13) ~[shop.jar:?]",
    ]
    thread = JavaThread("main", 1, "RUNNABLE", tuple(map(parse_frame, lines)))
    assert thread.in_driver
    assert own_frame(thread) == Frame("shop.Sick.lambda$main$1", "Sick.java", 13)


def test_a_hidden_class_of_the_jdk_is_not_the_application():
    frame = parse_frame("\tat java.lang.invoke.LambdaForm$MH/0x07.invoke(LambdaForm$MH)")
    assert not frame.in_application
