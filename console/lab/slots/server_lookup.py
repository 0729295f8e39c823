"""Finding the process of a slot's server."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from console.lab.pool import Instance
from probes.host import processes
from probes.records import ProcessId

_OPTION_FILE = re.compile(r"--defaults-file=.*/(source|state)/(.*/)?server\.cnf", re.DOTALL)


def server_process(instance: Instance) -> ProcessId | None:
    """The process that was started with this server's option file, answering or not."""
    argument = f"--defaults-file={instance.base / 'server.cnf'}"
    for process in processes.own_account_processes():
        with suppress(psutil.Error, OSError):
            words = process.cmdline()
            if argument in words and is_server_command(words):
                return processes.identify(process.pid)
    return None


def is_server_command(words: Sequence[str]) -> bool:
    """Whether it starts a pool's server. A job's own mysqld, or its `grep mysqld`, does not."""
    return any(Path(word).name in ("mysqld", "mariadbd") for word in words) and any(
        _OPTION_FILE.fullmatch(word) for word in words
    )
