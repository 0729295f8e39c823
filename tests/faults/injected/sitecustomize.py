"""Loaded by the processes of a round. In labdeck's own, it moves the clock and fills the disk."""

import errno
import os
import sys
import time

ROUND = os.environ["FAULT_ROUND"]


def follow_the_rounds_clock():
    offset, real_ns = os.open(f"{ROUND}/clock", os.O_RDONLY), time.time_ns
    time.time_ns = lambda: real_ns() + int(os.pread(offset, 12, 0)) * 10**9
    time.time = lambda: time.time_ns() / 1e9


def refuse_room_while_the_disk_is_full(event, arguments):
    if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        path = str(arguments[0])
        if path.startswith(f"{ROUND}/lab/") and os.access(f"{ROUND}/disk-full", os.F_OK):
            takes_no_room = event == "os.mkdir" or path.endswith("lock")
            if not (takes_no_room and os.access(path, os.F_OK)):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)


def take_the_idle_gate_out():
    from console.lab.slots import idle

    judged = idle.judged

    def never_busy(role, instance, reading):
        look = judged(role, instance, reading)
        return idle.ServerCheck(role, "idle", "", reading, True) if look.state == "busy" else look

    idle.judged = never_busy


def afflict_this_process():
    follow_the_rounds_clock()
    sys.addaudithook(refuse_room_while_the_disk_is_full)
    if os.access(f"{ROUND}/no-idle-gate", os.F_OK):
        take_the_idle_gate_out()


if "console.cli" in sys.orig_argv or any(it.endswith("/labdeck") for it in sys.orig_argv[:2]):
    afflict_this_process()
