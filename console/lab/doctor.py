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
from console.lab.actions import query
from console.lab.cache import cache_folder
from console.lab.context import Lab
from console.lab.idle import SlotObserver, server_process
from console.lab.lease_files import read_lease
from console.lab.pool import ROLES, Role, Slot
from console.lab.programs import (
    PACKAGES,
    Program,
    installed_program,
    installed_server,
    version_of,
)
from console.lab.server_files import recorded_faults
from console.lab.server_process import port_is_free
from probes import sockets
from probes.records import ProbeError, Record

LOW_DISK_BYTES = 1 << 30
_NEEDED_FOR: dict[Program, str] = {
    "mysqld": "a lab's servers",
    "mysql": "`labdeck sql`",
    "java": "the demo and the capture and scheduler suites, which need a JDK 17 or later",
    "mvn": "freezing Maven projects",
    "postgres": "the demo's rule flow",
    "minio": "trying rule flows on S3",
}


class Check(Record):
    subject: str
    state: Literal["ok", "missing", "problem"]
    """What is missing is fetched or started when needed. A problem needs a person."""
    detail: str


class Diagnosis(Record):
    checks: tuple[Check, ...]
    ok: bool


@query
async def diagnose(lab: Lab) -> Diagnosis:
    system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    checks = [Check("labdeck", "ok", f"{VERSION}, {system}"), config := _config(lab)]
    if config.state == "problem":
        lab = Lab()
        lab.config_path = None  # Go on with the default settings.
    checks += await asyncio.gather(*(_program(lab, name) for name in PACKAGES))
    checks += [await _real_mysql(lab), _ssh(), _socket_table(), _room("cache", cache_folder())]
    if lab.config_path:
        checks += await _pool(lab)
    return Diagnosis(tuple(checks), all(check.state != "problem" for check in checks))


def _problem(subject: str, error: LabError | OSError) -> Check:
    return Check(subject, "problem", str(as_lab_error(error)))


def _config(lab: Lab) -> Check:
    if lab.config_path is None:
        return Check("config", "missing", "`labdeck init DIR` makes a lab")
    try:
        return Check("config", "ok", str(lab.config_file.path))
    except LabError as error:
        return _problem("config", error)


async def _program(lab: Lab, name: Program) -> Check:
    try:
        if path := await installed_program(lab, name):
            # Maven cannot tell its version without a JDK, which has a line of its own.
            version = "" if name == "mvn" else f": {await version_of(path)}"
            return Check(name, "ok", f"{path}{version}")
    except (LabError, OSError) as error:
        return _problem(name, error)
    return Check(name, "missing", f"fetched from conda-forge when needed for {_NEEDED_FOR[name]}")


async def _real_mysql(lab: Lab) -> Check:
    subject = "MySQL itself"
    try:
        if path := await installed_server(lab, "mysql"):
            return Check(subject, "ok", str(path))
    except (LabError, OSError) as error:
        return _problem(subject, error)
    return Check(subject, "missing", "the capture suite needs a lab from `init --engine mysql`")


def _ssh() -> Check:
    if path := shutil.which("ssh"):
        return Check("ssh", "ok", path)
    return Check("ssh", "missing", "install OpenSSH's client to reach labs on other hosts")


def _socket_table() -> Check:
    try:
        sockets.sockets_on([0])
    except ProbeError as error:
        return Check("socket table", "problem", f"sessions will show no process: {error}")
    return Check("socket table", "ok", "readable")


def _room(subject: str, folder: Path) -> Check:
    nearest = next(it for it in (folder, *folder.parents) if os.access(it, os.F_OK))
    if not os.access(nearest, os.W_OK):
        return Check(subject, "problem", f"{nearest}: this account cannot write there")
    free = shutil.disk_usage(nearest).free
    state: Literal["ok", "problem"] = "ok" if free >= LOW_DISK_BYTES else "problem"
    return Check(subject, state, f"{folder}: {format_bytes(free)} free")


async def _pool(lab: Lab) -> list[Check]:
    if lab.config.pool is None and not (lab.config_file.folder / "pool.json").exists():
        return [Check("pool", "missing", "the config names none")]
    try:
        pool = lab.pool
    except (LabError, OSError) as error:
        return [_problem("pool", error)]
    size = f"{counted(len(pool.slots), 'slot')}, at most {pool.max_parallel} leased at once"
    servers = await asyncio.gather(*(_server(lab, it, role) for it in pool.slots for role in ROLES))
    folders = [_room("runtime", pool.runtime_root), _room("output", lab.output_root)]
    return [Check("pool", "ok", size), *folders, *servers]


async def _server(lab: Lab, slot: Slot, role: Role) -> Check:
    name, instance = slot.server_name(role), slot.instance(role)
    try:
        for fault in recorded_faults(instance):
            return Check(name, "problem", fault)
        slot.login(role)
    except (LabError, OSError) as error:
        return _problem(name, error)
    if not (process := server_process(instance)):
        if not port_is_free(instance.port):
            return Check(name, "problem", f"down, and something else has port {instance.port}")
        return Check(name, "missing", f"down; `labdeck servers start {slot.id}` starts it")
    running = f"process {process.pid} on port {instance.port}"
    if read_lease(lab.pool, slot.id):
        return Check(name, "ok", f"{running}; leased, so not visited")
    async with SlotObserver(slot, lab.config.watch.deadline_seconds) as observer:
        look = await observer.look_at(role)
    if look.reading is None or look.state == "unknown":
        return Check(name, "problem", f"{running}: {look.reason}")
    return Check(name, "ok", f"{running}, version {look.reading.identity.version}, {look.state}")
