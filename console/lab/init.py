"""Making a lab. Each step is skipped once done, so a killed `init` can simply be run again."""

import asyncio
from pathlib import Path

from msgspec.structs import replace

from console.base.errors import BadInput
from console.base.files import expanded, private_folder
from console.base.locks import taking_turns
from console.base.waiting import all_ended
from console.config import CONFIG_NAME, offer_as_default
from console.lab.actions.registry import action
from console.lab.candidates.candidate import check_runnable_folder
from console.lab.context import Lab
from console.lab.layout import POOL_NAME, choose_ports, write_config, write_pool
from console.lab.leases.drift import last_drift
from console.lab.leases.holding import holding
from console.lab.moving import settle_in
from console.lab.pool import ROLES, Pool, Slot
from console.lab.servers.actions import ServerOutcome, on_each_slot, slots_at_once, start
from console.lab.servers.files import engine_of_datadir, is_initialized
from console.lab.servers.resetting import save_checkpoint
from console.lab.slots.checkpoints import BASELINE, Checkpoints
from console.lab.slots.swap import slot_folder
from console.system.programs import ServerEngine, engine_of, find_program, find_server
from probes.records import Record

USUAL_SLOTS = 2
# MySQL's limit on a file's path is 512 bytes, and its tables lie well below the lab's folder.
MAX_FOLDER_BYTES = 300


class NewLab(Record):
    config: Path
    slots: tuple[str, ...]
    engine: ServerEngine | None
    servers: tuple[ServerOutcome, ...]
    is_default: bool = False
    """Commands use it where they find no other config."""


@action
async def init(
    lab: Lab,
    *,
    folder: Path,
    slots: int | None = None,
    first_port: int | None = None,
    engine: ServerEngine | None = None,
    as_default: bool = False,
) -> NewLab:
    """Write labdeck.toml and pool.json, make and start the servers, and save their baselines.

    What exists stays. A lab that was moved or copied is made to use the data beside it.
    """
    folder = checked_folder(folder)
    config, pool_file = folder / CONFIG_NAME, folder / POOL_NAME
    settings = await settings_for(lab, config, engine)
    if config.exists():
        pool_file = settings.config.pool or pool_file
    ports: list[int] = []
    if pool_file.exists():
        if done := settle_in(pool_file, settings.config.protected_ports):
            lab.progress(done)
        pool = (settings if config.exists() else Lab(pool_file)).pool
        _check_same_lab(pool_file, pool, slots, first_port)
        engine = _engine_of_pool(pool, engine)
        has_slots = bool(pool.slots)
    else:
        wanted = USUAL_SLOTS if slots is None else slots
        ports = choose_ports(wanted, first_port, settings.config.protected_ports)
        has_slots = bool(ports)
    mysqld = None
    if has_slots:
        mysqld = await (
            find_server(settings, engine) if engine else find_program(settings, "mysqld")
        )
        engine = await engine_of(mysqld)
    folder.mkdir(parents=True, exist_ok=True)
    lock = private_folder(folder / "runtime") / ".init-lock"
    async with taking_turns(lock):
        if not config.exists():
            write_config(folder, mysqld)
        if not pool_file.exists():
            write_pool(pool_file, ports)
    made = Lab(config, owner=lab.owner, on_progress=lab.on_progress)
    for slot in made.pool.slots:
        if not any(is_initialized(slot.instance(role)) for role in ROLES):
            private_folder(slot_folder(made.pool, slot))
            _baseline_is_due(made.pool, slot).touch()
    report = await on_each_slot(
        made, None, None, lambda slot, roles: start(made, slot, roles, mysqld)
    )
    room = asyncio.Semaphore(slots_at_once(made.pool))
    async with taking_turns(lock):
        await all_ended(_save_baseline(made, slot, room) for slot in made.pool.slots)
    ids = tuple(slot.id for slot in made.pool.slots)
    return NewLab(config, ids, engine, report.servers, as_default and offer_as_default(config))


def _baseline_is_due(pool: Pool, slot: Slot) -> Path:
    """There from before a new slot's servers are made until their baseline is saved."""
    return slot_folder(pool, slot) / "baseline-is-due"


async def _save_baseline(lab: Lab, slot: Slot, room: asyncio.Semaphore) -> None:
    due = _baseline_is_due(lab.pool, slot)
    async with room:
        drift = last_drift(lab.pool, slot.id)
        was_used = drift and drift.changes  # Since an init that was killed.
        if due.exists() and not was_used and BASELINE not in Checkpoints(lab.pool, slot).names():
            async with holding(lab, slot.id, reason="saving the baseline") as lease:
                await save_checkpoint(lab, lease, BASELINE)
        due.unlink(missing_ok=True)


def checked_folder(folder: Path) -> Path:
    folder = expanded(folder).resolve()
    check_runnable_folder(folder)
    if not str(folder).isprintable() or max(map(ord, str(folder))) > 0xFFFF:
        raise BadInput(f"{folder}: MySQL cannot name a path with control characters or emoji")
    if len(bytes(folder)) > MAX_FOLDER_BYTES:
        raise BadInput(f"{folder}: longer than the limit of {MAX_FOLDER_BYTES} bytes")
    return folder


async def settings_for(lab: Lab, config: Path, engine: ServerEngine | None) -> Lab:
    """The new lab's own config, else the caller's, for its programs and protected ports."""
    settings = Lab(on_progress=lab.on_progress)
    # LABDECK_CONFIG may already name the file that is about to be written.
    settings.config_path = next(
        (it for it in (config, lab.config_path) if it and it.exists()), None
    )
    if engine and settings.config_path != config and settings.has_pool:
        # That config records another lab's kind of server, which does not bind this one.
        programs = settings.config.programs
        if programs.mysqld and await engine_of(programs.mysqld) != engine:
            others = replace(programs, mysqld=None, mysql=None)
            settings.config = replace(settings.config, programs=others)
    return settings


def _check_same_lab(path: Path, pool: Pool, slots: int | None, first_port: int | None) -> None:
    if slots not in (None, len(pool.slots)):
        raise BadInput(f"{path} exists with {len(pool.slots)} slots; init does not change a lab")
    if pool.slots and first_port not in (None, port := pool.slots[0].source.port):
        raise BadInput(f"{path} exists with first port {port}; init does not change a lab")


def _engine_of_pool(pool: Pool, wanted: ServerEngine | None) -> ServerEngine | None:
    for instance in filter(is_initialized, (slot.source for slot in pool.slots)):
        if wanted not in (None, engine := engine_of_datadir(instance)):
            raise BadInput(f"{instance.datadir} is {engine}'s; init does not change a lab")
        return engine
    return wanted
