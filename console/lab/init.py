"""Making a lab. Each step is skipped once done, so a killed `init` can simply be run again."""

from pathlib import Path

from console.base.errors import BadInput
from console.base.files import private_folder
from console.base.locks import taking_turns
from console.config import CONFIG_NAME
from console.lab.actions.registry import action
from console.lab.candidates.candidate import check_runnable_folder
from console.lab.context import Lab
from console.lab.layout import POOL_NAME, choose_ports, write_config, write_pool
from console.lab.pool import Pool
from console.lab.servers.actions import ServerOutcome, on_each_slot, start
from console.lab.servers.files import engine_of_datadir, is_initialized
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


@action
async def init(
    lab: Lab,
    *,
    folder: Path,
    slots: int | None = None,
    first_port: int | None = None,
    engine: ServerEngine | None = None,
) -> NewLab:
    """Write labdeck.toml and pool.json, make the servers and start them. Existing files stay."""
    folder = checked_folder(folder)
    config, pool_file = folder / CONFIG_NAME, folder / POOL_NAME
    settings = _settings_for(lab, config)
    if config.exists():
        pool_file = settings.config.pool or pool_file
    ports: list[int] = []
    if pool_file.exists():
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
    async with taking_turns(private_folder(folder / "runtime") / ".init-lock"):
        if not config.exists():
            write_config(folder, mysqld)
        if not pool_file.exists():
            write_pool(pool_file, ports)
    made = Lab(config, owner=lab.owner, on_progress=lab.on_progress)
    report = await on_each_slot(
        made, None, None, lambda slot, roles: start(made, slot, roles, mysqld)
    )
    return NewLab(config, tuple(slot.id for slot in made.pool.slots), engine, report.servers)


def checked_folder(folder: Path) -> Path:
    folder = folder.expanduser().resolve()
    check_runnable_folder(folder)
    if not str(folder).isprintable() or max(map(ord, str(folder))) > 0xFFFF:
        raise BadInput(f"{folder}: MySQL cannot name a path with control characters or emoji")
    if len(bytes(folder)) > MAX_FOLDER_BYTES:
        raise BadInput(f"{folder}: longer than the limit of {MAX_FOLDER_BYTES} bytes")
    return folder


def _settings_for(lab: Lab, config: Path) -> Lab:
    """The new lab's own config, else the caller's, for its programs and protected ports."""
    settings = Lab(on_progress=lab.on_progress)
    # LABDECK_CONFIG may already name the file that is about to be written.
    settings.config_path = next(
        (it for it in (config, lab.config_path) if it and it.exists()), None
    )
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
