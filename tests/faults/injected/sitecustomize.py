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


def take_the_account_for_the_owner():
    from console.lab import people

    people.ssh_login = lambda: None


def overlook_events_and_replicas():
    from msgspec.structs import replace

    from console.lab.slots import idle

    def by_clients_alone(role, instance, reading, judged=idle.judged):
        clients = tuple(it for it in reading.sessions if not it.own_thread)
        return judged(role, instance, replace(reading, sessions=clients, events=(), replicas=()))

    idle.judged = by_clients_alone


def know_workers_by_group_and_variables():
    from console.system import descendants
    from probes.host import processes

    def members(lineage):
        marked = processes.started_with(lineage.variables) if lineage.variables else []
        return marked + [it for it in processes.all_processes() if it.group == lineage.pid]

    descendants._set_own_mark = lambda mark: None
    descendants.Lineage.members = members


# Without any of the last three, labdeck behaves as 0.1.0 did.
TAKING_OUT = {
    "idle-gate": take_the_idle_gate_out,
    "logins": take_the_account_for_the_owner,
    "own-workers": overlook_events_and_replicas,
    "descendants": know_workers_by_group_and_variables,
}


def afflict_this_process():
    follow_the_rounds_clock()
    sys.addaudithook(refuse_room_while_the_disk_is_full)
    with open(f"{ROUND}/guards-taken-out") as guards:  # noqa: PTH123
        for guard in guards.read().split():
            TAKING_OUT[guard]()


if "console.cli" in sys.orig_argv or any(it.endswith("/labdeck") for it in sys.orig_argv[:2]):
    afflict_this_process()
