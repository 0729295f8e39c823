"""The process that a detached call goes to. It imports little, so as to start one early."""

import atexit
from signal import SIGKILL
from subprocess import DEVNULL, PIPE, Popen

from console.system.spawning import python_module, spawn_detached

LABDECK_COMMAND = tuple(python_module("console.cli"))
_started_ahead: list[Popen[bytes]] = []


def start_supervisor_ahead() -> None:
    """It loads while this command does. Until it is called, it touches nothing."""
    _started_ahead.append(_start("--supervisor"))
    atexit.register(_end_if_not_called)


def callee() -> Popen[bytes]:
    return _started_ahead.pop() if _started_ahead else _start()


def _start(*options: str) -> Popen[bytes]:
    argv = [*LABDECK_COMMAND, "call", *options]
    return spawn_detached(argv, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)


def _end_if_not_called() -> None:
    for child in _started_ahead:
        from console.system.stopping import signal_group

        if child.poll() is None:
            signal_group(child.pid, SIGKILL)
