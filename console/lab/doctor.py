"""What labdeck finds on this machine and in this lab, and what is missing. It fetches nothing."""

import asyncio
import os
import platform
import shutil
from pathlib import Path
from typing import Literal

from console import VERSION
from console.base.errors import LabError, as_lab_error
from console.base.text import counted, format_bytes
from console.lab.actions.registry import query
from console.lab.context import Lab
from console.lab.leases.store import read_lease
from console.lab.pool import ROLES, Role, Slot
from console.lab.servers.files import lacks_marker_table, recorded_faults
from console.lab.slots.idle import UNMARKED, visit
from console.lab.slots.server_lookup import server_process
from console.system import programs
from console.system.cache import cache_folder
from console.system.ports import port_is_free
from probes.host import sockets
from probes.records import ProbeError, Record

LOW_DISK_BYTES = 1 << 30
_NEEDED_FOR: dict[programs.Program, str] = {
    "mysqld": "a lab's servers",
    "mysql": "`labdeck sql`",
    "java": "the demo and the capture and scheduler suites, which need a JDK 17 or later",
    "mvn": "freezing Maven projects",
    "postgres": "the demo's rule flow",
    "minio": "trying rule flows on S3",
}


class Finding(Record):
    subject: str
    state: Literal["ok", "missing", "problem"]
    """What is missing is fetched or started when needed. A problem needs a person."""
    detail: str


class DoctorReport(Record):
    checks: tuple[Finding, ...]
    ok: bool


@query
async def examine(lab: Lab) -> DoctorReport:
    system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    checks = [Finding("labdeck", "ok", f"{VERSION}, {system}"), config := _config(lab)]
    if config.state == "problem":
        lab = Lab()
        lab.config_path = None  # Go on with the default settings.
    checks += await asyncio.gather(*(_program(lab, name) for name in _NEEDED_FOR))
    checks += [await _real_mysql(lab), _ssh(), _socket_table(), _room("cache", cache_folder())]
    if lab.config_path:
        checks += await _pool(lab)
    return DoctorReport(tuple(checks), all(check.state != "problem" for check in checks))


def _problem(subject: str, error: LabError | OSError) -> Finding:
    return Finding(subject, "problem", str(as_lab_error(error)))


def _config(lab: Lab) -> Finding:
    if lab.config_path is None:
        return Finding("config", "missing", "`labdeck init DIR` makes a lab")
    try:
        return Finding("config", "ok", str(lab.config_file.path))
    except LabError as error:
        return _problem("config", error)


async def _program(lab: Lab, name: programs.Program) -> Finding:
    try:
        if path := await programs.installed_program(lab, name):
            # Maven cannot tell its version without a JDK, which has a line of its own.
            version = "" if name == "mvn" else f": {await programs.version_of(path)}"
            return Finding(name, "ok", f"{path}{version}")
    except (LabError, OSError) as error:
        return _problem(name, error)
    return Finding(name, "missing", f"fetched from conda-forge when needed for {_NEEDED_FOR[name]}")


async def _real_mysql(lab: Lab) -> Finding:
    subject = "MySQL itself"
    try:
        if path := await programs.installed_server(lab, "mysql"):
            return Finding(subject, "ok", str(path))
    except (LabError, OSError) as error:
        return _problem(subject, error)
    return Finding(subject, "missing", "the capture suite needs a lab from `init --engine mysql`")


def _ssh() -> Finding:
    if path := shutil.which("ssh"):
        return Finding("ssh", "ok", path)
    return Finding("ssh", "missing", "install OpenSSH's client to reach labs on other hosts")


def _socket_table() -> Finding:
    try:
        sockets.sockets_on([0])
    except ProbeError as error:
        return Finding("socket table", "problem", f"sessions will show no process: {error}")
    return Finding("socket table", "ok", "readable")


def _room(subject: str, folder: Path) -> Finding:
    nearest = next(it for it in (folder, *folder.parents) if os.access(it, os.F_OK))
    if not os.access(nearest, os.W_OK):
        return Finding(subject, "problem", f"{nearest}: this account cannot write there")
    free = shutil.disk_usage(nearest).free
    state: Literal["ok", "problem"] = "ok" if free >= LOW_DISK_BYTES else "problem"
    return Finding(subject, state, f"{folder}: {format_bytes(free)} free")


async def _pool(lab: Lab) -> list[Finding]:
    if not lab.has_pool:
        return [Finding("pool", "missing", "the config names none")]
    try:
        pool = lab.pool
    except (LabError, OSError) as error:
        return [_problem("pool", error)]
    size = f"{counted(len(pool.slots), 'slot')}, at most {pool.max_parallel} leased at once"
    servers = await asyncio.gather(*(_server(lab, it, role) for it in pool.slots for role in ROLES))
    folders = [_room("runtime", pool.runtime_root), _room("output", lab.output_root)]
    return [Finding("pool", "ok", size), *folders, *servers]


async def _server(lab: Lab, slot: Slot, role: Role) -> Finding:
    name, instance = slot.server_name(role), slot.instance(role)
    try:
        for fault in recorded_faults(instance):
            return Finding(name, "problem", fault)
        if lacks_marker_table(instance):
            return Finding(name, "problem", UNMARKED)
        slot.login(role)
    except (LabError, OSError) as error:
        return _problem(name, error)
    if not (process := server_process(instance)):
        if not port_is_free(instance.port):
            return Finding(name, "problem", f"down, and something else has port {instance.port}")
        return Finding(name, "missing", f"down; `labdeck servers start {slot.id}` starts it")
    running = f"process {process.pid} on port {instance.port}"
    if read_lease(lab.pool, slot.id):
        return Finding(name, "ok", f"{running}; leased, so not visited")
    check = await visit(slot, role, lab.config.watch.deadline_seconds)
    if check.reading is None or check.state == "unknown":
        return Finding(name, "problem", f"{running}: {check.reason}")
    return Finding(
        name, "ok", f"{running}, version {check.reading.identity.version}, {check.state}"
    )
