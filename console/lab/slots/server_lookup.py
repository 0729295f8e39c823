"""Finding the process of a slot's server."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from console.lab.pool import Instance
from probes.host import processes
from probes.records import ProcessId

_PROGRAMS = ("mysqld", "mariadbd")
_OPTION_FILE = re.compile(r"--defaults-file=.*/(source|state)/(.*/)?server\.cnf", re.DOTALL)


def server_process(instance: Instance) -> ProcessId | None:
    """The process that was started with this server's option file, answering or not."""
    argument = f"--defaults-file={instance.base / 'server.cnf'}"
    likely = (
        it for it in processes.listed() if processes.may_have_argument(it, argument, _PROGRAMS)
    )
    for pid in filter(processes.is_own_account, chain(_pid_in_file(instance), likely)):
        words = processes.command_line(pid)
        if (argument in words and is_server_command(words)) or (
            not words and _is_hidden_server(pid, instance)
        ):
            return processes.identify(pid)
    return None


def _pid_in_file(instance: Instance) -> Iterator[int]:
    """Only a hint of where to look first: the file outlives a crash."""
    with suppress(OSError, ValueError):
        if 0 < (pid := int((instance.base / "mysqld.pid").read_bytes())) < 1 << 31:
            yield pid


def is_server(pid: int) -> bool:
    """A slot's server that a job restarted is not the job's to take with it."""
    words = processes.command_line(pid)
    return is_server_command(words) if words else processes.program_name(pid) in _PROGRAMS


def _is_hidden_server(pid: int, instance: Instance) -> bool:
    """Arguments that cannot be read must not make a live server pass for one that is down."""
    if processes.program_name(pid) not in _PROGRAMS or not processes.identify(pid):
        return False
    return processes.working_folder(pid) in (instance.base, instance.datadir)


def is_server_command(words: Sequence[str]) -> bool:
    """Whether it starts a pool's server. A job's own mysqld, or its `grep mysqld`, does not."""
    return any(Path(word).name in _PROGRAMS for word in words) and any(
        _OPTION_FILE.fullmatch(word) for word in words
    )
