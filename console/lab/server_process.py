"""A server's process: starting it and ending it. Callers hold the slot."""

import asyncio
import os
import signal
import socket
import subprocess
import threading
from contextlib import suppress

from console.base.errors import BadInput, LabError, Refused
from console.base.files import open_private
from console.base.text import format_duration
from console.lab.context import Lab
from console.lab.idle import server_process
from console.lab.pool import HOST, Instance
from console.lab.programs import find_server
from console.lab.server_files import (
    engine_of_datadir,
    first_start_file,
    log_file,
    options_file,
    recorded_faults,
)
from console.lab.tools import end_of_log
from probes import processes
from probes.records import ProcessId

START_SECONDS = 300.0
_POLL_SECONDS = 0.05
_RUN_PREFIXES = ("LABDECK_", "CDC_")


def port_is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def check_port(instance: Instance) -> None:
    if not port_is_free(instance.port):
        raise Refused(f"port {instance.port} is in use by something that is not this lab's server")


async def launch(lab: Lab, instance: Instance) -> ProcessId:
    """Start a server, unless it runs already, and wait until it greets clients."""
    log = log_file(instance)
    log_start = log.stat().st_size if log.exists() else 0
    process = server_process(instance) or await _spawn(lab, instance)
    try:
        async with asyncio.timeout(START_SECONDS):
            while process and processes.is_alive(process):
                if await _greets(instance.port):
                    first_start_file(instance).unlink(missing_ok=True)
                    return process
                await asyncio.sleep(_POLL_SECONDS)
        trouble = "exited as it started"
    except TimeoutError:
        trouble = f"did not answer within {format_duration(START_SECONDS)}"
    ending = end_of_log(log, log_start, only=r"\[ERROR\]")
    raise LabError(f"the server on port {instance.port} {trouble}. From {log}:\n{ending}")


async def _spawn(lab: Lab, instance: Instance) -> ProcessId | None:
    for fault in recorded_faults(instance):
        raise BadInput(fault)
    mysqld = await find_server(lab, engine_of_datadir(instance))
    check_port(instance)
    argv = [str(mysqld), f"--defaults-file={options_file(instance)}"]
    if os.geteuid() == 0:
        argv.append("--user=root")  # Both servers refuse to run as root unless told to.
    if first_start_file(instance).exists():
        argv.append(f"--init-file={first_start_file(instance)}")
    with open_private(log_file(instance)) as log:
        child = subprocess.Popen(
            argv,
            cwd=instance.base,
            # Inherited, a worker's variables would make the server look like part of its run.
            env={name: it for name, it in os.environ.items() if not name.startswith(_RUN_PREFIXES)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    identity = processes.identify(child.pid)
    threading.Thread(target=child.wait, name="reap a server", daemon=True).start()
    return identity


async def _greets(port: int) -> bool:
    """A server speaks first, even a full one, but not before it has finished starting."""
    try:
        async with asyncio.timeout(5):
            reader, writer = await asyncio.open_connection(HOST, port)
            try:
                return bool(await reader.read(1))
            finally:
                writer.close()
    except OSError:
        return False


async def end_process(process: ProcessId, *, crash: bool, seconds: float) -> bool:
    """Signal a server and wait. Returns whether it is gone."""
    with suppress(ProcessLookupError):
        if processes.is_alive(process):
            os.kill(process.pid, signal.SIGKILL if crash else signal.SIGTERM)
            os.kill(process.pid, signal.SIGCONT)  # A suspended one acts on nothing until then.
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while processes.is_alive(process):
                await asyncio.sleep(_POLL_SECONDS)
    return not processes.is_alive(process)
