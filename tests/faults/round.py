"""A round of operators and faults on a lab of its own: `python -m tests.faults.round --help`."""

import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

import click
import psutil

from console.lab.leases.holding import holding
from console.lab.servers.resetting import save_checkpoint
from tests.faults import disk, servers
from tests.faults.checker import figures, violations
from tests.faults.commands import labdeck
from tests.faults.injector import FAULTS, LONG_FAULTS, Injector, processes_of, set_clock
from tests.faults.journal import ROUND_VARIABLE, Stage
from tests.faults.operators import LONG_SCENES, REMOTE_SCENES, SCENES, UNNAMED_SCENES
from tests.support.labs import LABDECK, LabUnderTest
from tests.support.operating import small_candidate
from tests.support.relay import Relay
from tests.support.sshd import SshClient, Sshd
from tests.support.waiting import finish, wait_until

HERE = Path(__file__).resolve().parent
NAMES = ("ann", "bo", "cy", "di", "ed", "flo", "gus", "hal")


def cast_of(local_operators, scenes=SCENES):
    local = dict.fromkeys(NAMES[:local_operators], scenes)
    unnamed = dict.fromkeys(("unnamed1", "unnamed2"), UNNAMED_SCENES)
    return local | unnamed | {"remote": REMOTE_SCENES, "batch": ("hold",)}


class Consoles:
    """`labdeck watch` processes, whose output is kept for the checker."""

    def __init__(self, stage, program, environment, count=2):
        self._folder, self._environment = stage.folder / "watched", environment
        self._folder.mkdir()
        self._stage, self._program, self._started = stage, program, 0
        self.running = [self._start() for _ in range(count)]

    def _start(self):
        self._started += 1
        record = self._stage.folder / f"watch-{self._started}.rec"
        with (self._folder / f"{self._started}.out").open("wb") as output:
            argv = [self._program, "watch", "--json", "--record", record]
            return subprocess.Popen(argv, env=self._environment, stdout=output, stderr=output)

    def _kill(self, console):
        if console.poll() is not None:
            self._stage.note("stuck", what=f"a console ended by itself, with {console.returncode}")
        console.kill()
        console.wait()

    def replace(self, number):
        self._kill(self.running[number])
        self.running[number] = self._start()

    def close(self):
        for console in self.running:
            self._kill(console)


def play(
    folder, *, seed, operations, faults, slots, cast,
    engine="mariadb", kinds=FAULTS, without=(), program=None, until=None,
):  # fmt: skip
    """Play until both counts are reached, let the lab recover, and give the stage to check.

    `without` names guards to take out of labdeck, and `program` is another labdeck to play with.
    `until(stage)` ends the round early.
    """
    folder = folder.resolve()
    lab = LabUnderTest.create(folder / "lab", engine, slots)
    stage = Stage(folder)
    with ExitStack() as ending:
        ending.callback(lab.destroy)
        ending.callback(_end_what_is_left, stage)
        lab.configure("[runs]\nidle_wait_seconds = 5")
        small_candidate(lab)
        upstream = LabUnderTest.create(folder / "upstream" / "lab", engine, start=False)
        ending.callback(upstream.destroy)
        servers.prepare(upstream)
        upstream.kill_server(role="state")
        servers.prepare(lab)
        for slot in stage.slots:
            finish(_save_baseline(lab.lab("keeper"), slot))
        set_clock(stage, 0)
        stage.note("began", seed=seed)
        (folder / "guards-taken-out").write_text(" ".join(without))
        if program:
            shutil.rmtree(stage.runtime / "labdeck")  # Another version may not read this one's.
            stage.other_program.symlink_to(program)
        (folder / "imports").mkdir()
        (folder / "imports" / "tests").symlink_to(HERE.parent)
        variables, program = _variables(stage), stage.other_program if program else LABDECK
        with _over_ssh(stage, program, variables) as (relay, client), ExitStack() as playing:
            environment = os.environ | variables | client.environment
            consoles = Consoles(stage, program, environment)
            playing.callback(consoles.close)
            players = playing.enter_context(_operators(stage, cast, seed, environment))
            injector = Injector(stage, lab, seed, consoles, relay)
            _inject(stage, injector, players, operations, faults, kinds, until)
        _recover(stage, environment)
    return stage


async def _save_baseline(lab, slot):
    async with holding(lab, slot, reason="the round begins") as lease:
        await save_checkpoint(lab, lease, None)


def _variables(stage):
    return {
        ROUND_VARIABLE: str(stage.folder),
        "LABDECK_CONFIG": str(stage.lab),
        # Only the tests: the whole checkout would stand in for another version's own code.
        "PYTHONPATH": os.pathsep.join(map(str, (HERE / "injected", stage.folder / "imports"))),
        # Hundreds of processes start, and none should have to compile.
        "PYTHONDONTWRITEBYTECODE": "",
    }


@contextmanager
def _over_ssh(stage, program, variables):
    with Sshd(stage.folder / "sshd") as sshd, Relay(sshd.port) as relay:
        words = [f"{name}={value}" for name, value in variables.items()]
        sshd.install(f'exec env {shlex.join([*words, str(program)])} "$@"')
        client = SshClient(stage.folder / "ssh")
        client.add("lab", sshd, port=relay.port)
        yield relay, client


@contextmanager
def _operators(stage, cast, seed, environment):
    command = [sys.executable, "-m", "tests.faults.operators", stage.folder]
    no_terminal = {"start_new_session": True}
    players = [
        subprocess.Popen([*command, name, str(seed), *scenes], env=environment, **no_terminal)
        for name, scenes in cast.items()
    ]
    try:
        yield players
    finally:
        stage.over.touch()
        codes = [player.wait(300) for player in players]
    assert not any(codes), f"an operator broke down: {codes}"


def _inject(stage, injector, players, operations, faults, kinds, until):
    """Faults are spread over the operations, and every kind comes once before any comes again."""
    deck, injected, done, shuffler = [], 0, 0, random.Random(injector.random.random())
    while (injected < faults or done < operations) and not stage.over.exists():
        assert all(player.poll() is None for player in players), "an operator broke down"
        done = stage.journal.read_bytes().count(b'"operation": true')
        if injected < faults and done * (faults + 1) >= injected * operations and done:
            deck = deck or shuffler.sample(kinds, len(kinds))
            fault = deck.pop()
            if injector.inject(fault):
                injected += 1
            else:
                deck.insert(0, fault)
        elif until and until(stage):
            return
        else:
            time.sleep(0.5)


def _recover(stage, environment):
    """With the faults over, do only what labdeck's messages tell a person to do."""

    def do(*words):
        return labdeck(stage, *words, owner="keeper", env=environment)

    def is_quiet():
        return not any("call" in words for words in processes_of(stage).values())

    with suppress(AssertionError):
        wait_until(is_quiet, "supervisors and remote commands to end", every=0.3)
    for run in do("status").get("runs", ()):
        do("stop", run["id"], "--reason", "the round is over")
    for slot in stage.slots:
        servers.mend(stage, slot)
        if lease := stage.lease(slot)[0]:
            do("release", slot, "--lease", lease, "--reason", "the round is over", "--wait", 30)
        grant = do("acquire", slot, "--wait", 30)
        if not (grant and stage.lease(slot)[0] and do("release", slot, "--lease", grant["lease"])):
            stage.note("stuck", what=f"slot {slot} cannot be acquired and released any more")
    with suppress(AssertionError):  # A remote watcher learns of its lost link only as it writes.
        wait_until(lambda: not processes_of(stage), "every process to end", seconds=30)
    stage.note("left behind", processes=list(processes_of(stage).values()))


def _end_what_is_left(stage):
    for process in processes_of(stage):
        with suppress(psutil.NoSuchProcess):
            process.kill()


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--operations", default=1000, show_default=True)
@click.option("--faults", default=100, show_default=True)
@click.option("--slots", default=4, show_default=True)
@click.option("--operators", type=click.IntRange(1, len(NAMES)), default=6, help="Local ones.")
@click.option("--engine", type=click.Choice(["mariadb", "mysql"]), default="mariadb")
@click.option("--own-disk", is_flag=True, help="Put the lab on a tmpfs, and fill it. Needs root.")
@click.option("--program", type=click.Path(exists=True, resolve_path=True), help="Another labdeck.")
@click.option("--keep", is_flag=True, help="Keep the round's folder even if nothing went wrong.")
def main(keep, operators, own_disk, **settings):
    """Play a round and check it. Exits 1 on any violation."""
    if own_disk:
        disk.enter_a_mount_namespace()
    folder, began = Path(tempfile.mkdtemp(prefix="faults-")), time.monotonic()
    click.echo(f"playing in {folder} (a file named `over` there ends it early)")
    kinds = (*LONG_FAULTS, "fill_the_file_system") if own_disk else LONG_FAULTS
    with disk.mounted(folder / "lab") if own_disk else nullcontext():
        stage = play(folder, cast=cast_of(operators, LONG_SCENES), kinds=kinds, **settings)
    found = violations(stage)
    for name, value in figures(stage).items():
        click.echo(f"{name}: {value}")
    click.echo(f"load average over 5 minutes: {os.getloadavg()[1]:.0f}")
    click.echo(f"seconds: {time.monotonic() - began:.0f}\nviolations: {len(found)}")
    for violation in found:
        click.echo(f"  {violation}")
    if not (found or keep):
        shutil.rmtree(folder)
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
