"""A server's process: starting it. Callers hold the slot."""

import asyncio
import os
from collections.abc import Sequence

from console.base.errors import BadInput, LabError, Refused
from console.base.files import open_private
from console.base.text import format_duration
from console.base.waiting import Tries
from console.lab.context import Lab
from console.lab.pool import Instance
from console.lab.servers import files
from console.lab.slots.server_lookup import server_process
from console.system.ports import HOST, port_is_free
from console.system.programs import find_server
from console.system.spawning import spawn_detached
from console.system.tools import end_of_log
from probes.host import processes
from probes.records import ProcessId

START_SECONDS = 300.0
_RUN_PREFIXES = ("LABDECK_", "CDC_")


def check_port(instance: Instance) -> None:
    if not port_is_free(instance.port):
        raise Refused(f"port {instance.port} is in use by something that is not this lab's server")


async def launch(lab: Lab, instance: Instance, options: Sequence[str] = ()) -> ProcessId:
    """Start a server, unless it runs already, and wait until it greets clients."""
    log = files.log_file(instance)
    log_start = log.stat().st_size if log.exists() else 0
    process = server_process(instance) or await _spawn(lab, instance, options)
    trouble = f"did not answer within {format_duration(START_SECONDS)}"
    async for _ in Tries(START_SECONDS, every=0.05):
        if not (process and processes.is_alive(process)):
            trouble = "exited as it started"
            break
        if await _greets(instance.port):
            files.first_start_file(instance).unlink(missing_ok=True)
            return process
    ending = end_of_log(log, log_start, only=r"\[ERROR\]")
    raise LabError(f"the server on port {instance.port} {trouble}. From {log}:\n{ending}")


async def _spawn(lab: Lab, instance: Instance, options: Sequence[str]) -> ProcessId | None:
    for fault in files.recorded_faults(instance):
        raise BadInput(fault)
    mysqld = await find_server(lab, files.engine_of_datadir(instance))
    check_port(instance)
    # MySQL obeys a dead server's lock while its pid is a zombie's, or has gone to another process.
    (instance.base / "mysql.sock.lock").unlink(missing_ok=True)
    argv = [str(mysqld), f"--defaults-file={files.options_file(instance)}", *options]
    if os.geteuid() == 0:
        argv.append("--user=root")  # Both servers refuse to run as root unless told to.
    if files.first_start_file(instance).exists():
        argv.append(f"--init-file={files.first_start_file(instance)}")
    # Inherited, a worker's variables would make the server look like part of its run.
    env = {name: it for name, it in os.environ.items() if not name.startswith(_RUN_PREFIXES)}
    with open_private(files.log_file(instance)) as log:
        child = spawn_detached(argv, cwd=instance.base, env=env, stdout=log, stderr=log)
    return processes.identify(child.pid)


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
