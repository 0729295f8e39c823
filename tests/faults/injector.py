"""The faults of a round. Each touches only the round's own processes, servers and files."""

import json
import os
import random
import signal
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pymysql

from console.lab.pool import ROLES, Instance, Slot
from console.lab.servers.files import initialize
from console.lab.slots.server_lookup import server_process
from tests.faults import disk, servers
from tests.faults.job import RENAMED
from tests.faults.journal import ROUND_VARIABLE, now
from tests.support.waiting import finish

FAULTS = (
    "kill_a_console",
    "kill_a_command",
    "kill_a_supervisor",
    "crash_a_server",
    "hang_a_server",
    "swap_a_server",
    "use_up_connections",
    "cut_the_link",
    "fill_the_disk",
    "move_the_clock",
)
LONG_FAULTS = (*FAULTS, "starve_a_supervisor")
_SEEK_SECONDS = 3


def processes_of(stage):
    """Those that the round started, however indirectly, with their arguments. Not its servers."""
    found = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_renamed = process.cmdline()[-2:] == [RENAMED, str(stage.folder)]
            if is_renamed or process.environ().get(ROUND_VARIABLE) == str(stage.folder):
                found[process] = process.cmdline()
    return {it: words for it, words in found.items() if words and not _is_server(words)}


def _is_server(words):
    return Path(words[0]).name in ("mysqld", "mariadbd")


def set_clock(stage, offset_seconds):
    descriptor = os.open(stage.folder / "clock", os.O_WRONLY | os.O_CREAT)
    os.pwrite(descriptor, b"%+012d" % offset_seconds, 0)
    os.close(descriptor)


class Injector:
    """A fault gives False if it found nothing to hit, and is then not counted."""

    def __init__(self, stage, lab, seed, consoles, relay):
        self.stage, self.lab, self.consoles, self.relay = stage, lab, consoles, relay
        self.random = random.Random(f"{seed} faults")

    def inject(self, fault):
        self.stage.note("arguments", seen=list(processes_of(self.stage).values()))
        began = now()
        hit = getattr(self, fault)() is not False
        if hit:
            self.stage.note("fault", name=fault, began=began)
        return hit

    def kill_a_console(self):
        self.consoles.replace(self.random.randrange(len(self.consoles.running)))

    def kill_a_command(self):
        def is_an_operators_fork(process, words):
            with suppress(psutil.Error):
                return "tests.faults.operators" in words and process.parent().cmdline() == words
            return False

        return self._kill(is_an_operators_fork, delay=0)

    def kill_a_supervisor(self):
        return self._kill(self._supervises, delay=self.random.uniform(0, 0.8))

    def starve_a_supervisor(self):
        for victim in self._seek(lambda: self._those(self._supervises)):
            with suppress(psutil.NoSuchProcess):
                victim.suspend()
                time.sleep(self.random.uniform(1, 3))
                return victim.resume()
        return False

    def _supervises(self, process, _):
        for marker in (self.stage.runtime / "labdeck" / "open-runs").glob("*"):
            with suppress(FileNotFoundError):
                record = marker.parents[1] / "runs" / marker.name / "record.json"
                if json.loads(record.read_text())["supervisor"]["pid"] == process.pid:
                    return True
        return False

    def crash_a_server(self):
        with self._a_server() as (slot, _, instance):
            servers.kill(instance)
            self._outage(slot, "down")
            servers.start(self.stage, instance)

    def hang_a_server(self):
        with self._a_server() as (slot, _, instance):
            pid = server_process(instance).pid
            os.kill(pid, signal.SIGSTOP)
            try:
                self._outage(slot, "hung", 3, 4.5)
            finally:
                os.kill(pid, signal.SIGCONT)

    def swap_a_server(self):
        """Another server takes the port, and lets the slot's login in."""
        with self._a_server() as (slot, role, instance):
            folder = self.stage.folder / "unregistered" / slot.id / role
            other = Instance(instance.port, str(uuid.uuid4()), folder / "data")
            if not folder.exists():
                lab, twin = self.lab.lab(), Slot(slot.id, slot.credentials_ref, other, other)
                finish(initialize(lab, lab.config.programs.mysqld, twin, role))
                (folder / "uuid").write_text(other.uuid)
            other = Instance(other.port, (folder / "uuid").read_text(), other.datadir)
            servers.kill(instance)
            try:
                servers.start(self.stage, other)
                self._outage(slot, "a stranger")
            finally:
                servers.kill(other)
            servers.start(self.stage, instance)

    def use_up_connections(self):
        with self._a_server() as (slot, role, _), ExitStack() as held:
            with suppress(pymysql.OperationalError):
                while True:
                    held.enter_context(self.stage.connect(slot.id, role))
            self._outage(slot, "full")

    def cut_the_link(self):
        if not self._seek(lambda: self.relay.open_connections):
            return False
        self.random.choice([self.relay.cut, self.relay.stall])()
        time.sleep(self.random.uniform(0.5, 1.5))
        self.relay.cut()
        return self.relay.restore()

    def fill_the_disk(self):
        (self.stage.folder / "disk-full").touch()
        time.sleep(self.random.uniform(0.5, 2.5))
        (self.stage.folder / "disk-full").unlink()

    def fill_the_file_system(self):
        return disk.fill(self.stage.lab, self.stage.lab / "ballast")

    def move_the_clock(self):
        set_clock(self.stage, self.random.randint(-86400, 86400))

    @contextmanager
    def _a_server(self):
        slot, role = self.random.choice(self.lab.pool.slots), self.random.choice(ROLES)
        with servers.with_both_up(self.stage, slot.id):
            yield slot, role, slot.instance(role)
        servers.clear_away_ended(self.stage, slot.id, role)

    def _outage(self, slot, state, shortest=1, longest=2):
        began = now()
        time.sleep(self.random.uniform(shortest, longest))
        self.stage.note("outage", began=began, slot=slot.id, state=state)

    def _those(self, is_wanted):
        return [it for it, words in processes_of(self.stage).items() if is_wanted(it, words)]

    def _kill(self, is_wanted, delay):
        if found := self._seek(lambda: self._those(is_wanted)):
            time.sleep(delay)
            with suppress(psutil.NoSuchProcess):
                # Stopped first, so that one which was ending anyway does not count as killed.
                victim = self.random.choice(found)
                victim.suspend()
                while (status := victim.status()) not in ("stopped", "zombie"):
                    time.sleep(0.01)
                victim.kill()
                return status == "stopped"
        return False

    @staticmethod
    def _seek(find):
        give_up = now() + _SEEK_SECONDS
        while not (found := find()) and now() < give_up:
            time.sleep(0.2)
        return found
