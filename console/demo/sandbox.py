"""The demo's lab: made in a folder of its own, and shut down whole."""

import asyncio
import shutil
from contextlib import suppress
from pathlib import Path

from console import suite_actions
from console.base.errors import BadInput, LabError
from console.base.files import replace
from console.config import CONFIG_NAME
from console.demo import rules
from console.lab.candidates.freeze import freeze, packaged_files, write_files
from console.lab.context import Lab
from console.lab.init import init, settings_for
from console.lab.layout import POOL_NAME
from console.lab.leases.settling import drain
from console.lab.leases.store import read_lease
from console.lab.pool import ROLES
from console.lab.slots.server_lookup import server_process
from console.lab.slots.swap import checkpoints_folder
from console.rules.queries import stop_ledger
from console.runs.summary import run_ids
from console.runs.worker import marked_with
from console.system.programs import ServerEngine, find_server
from console.system.stopping import end_process, end_processes

EXAMPLE = Path(__file__).with_name("example")
LOCK_NAME = ".demo-lock"
OWNER = "demo"
MARK_VARIABLE = "LABDECK_DEMO"
"""Every process that the demo or its console starts inherits it."""
_SETTINGS = """
[watch]
named_locks = ["bank.owner"]
"""
_STOP_SECONDS = 30.0


def check_is_sandbox(folder: Path) -> None:
    """Quitting stops everything in the lab, whoever holds it, so it must be the demo's own."""
    if not (folder / LOCK_NAME).exists():
        for name in (
            CONFIG_NAME,
            POOL_NAME,
            "runtime",
            "example",
            "copiers",
            "rules",
            "rules-state",
        ):
            if (folder / name).exists():
                raise BadInput(f"{folder} holds {name}, which no demo made; name another folder")


def lab_in(folder: Path, caller: Lab) -> Lab:
    return Lab(folder / CONFIG_NAME, owner=OWNER, on_progress=caller.on_progress)


async def preferred_engine(caller: Lab, folder: Path) -> ServerEngine | None:
    """For a new lab, MySQL wherever it can be had, since the capture suite needs it."""
    if (config := folder / CONFIG_NAME).exists():
        return None
    try:
        await find_server(await settings_for(caller, config, "mysql"), "mysql")
    except LabError as error:
        caller.progress(f"Going on without MySQL: {error}")
        return None
    return "mysql"


async def make_lab(caller: Lab, folder: Path) -> ServerEngine | None:
    engine = await preferred_engine(caller, folder)
    made = await init(caller, folder=folder, slots=2, engine=engine)
    await asyncio.to_thread(rules.write_example, folder)
    if "[watch]" not in (text := made.config.read_text()):
        replace(made.config, (text + _SETTINGS + rules.CONFIG).encode())
    return made.engine


async def freeze_example(caller: Lab, folder: Path) -> Path:
    """The project is copied once, so that edits to the copy last."""
    project = folder / "example"
    write_files(
        project,
        {name: it for name, it in packaged_files(EXAMPLE).items() if not (project / name).exists()},
    )
    # In the name of whoever sits at the console, so that its forms offer it.
    lab = Lab(folder / CONFIG_NAME, on_progress=caller.on_progress)
    return (await freeze(lab, repo=project)).path


async def shut_down(caller: Lab, folder: Path, *, keep_data: bool) -> None:
    """Runs first, so that their bundles are closed; then all else that the demo started."""
    if not (folder / POOL_NAME).exists():
        return
    # With default settings, so that a config broken meanwhile cannot keep the servers running.
    lab = Lab(folder / POOL_NAME, owner=OWNER, on_progress=caller.on_progress)
    instances = [slot.instance(role) for slot in lab.pool.slots for role in ROLES]
    try:
        await _stop_runs(lab_in(folder, caller))
        await end_processes(lambda: marked_with(MARK_VARIABLE, str(folder)), _STOP_SECONDS)
        await _stop_runs(lab_in(folder, caller))
    finally:
        lab.progress("Stopping the demo's servers")
        running = [process for it in instances if (process := server_process(it))]
        for crash in (False, True) if keep_data else (True,):
            await asyncio.gather(
                *(end_process(it, crash=crash, seconds=_STOP_SECONDS) for it in running)
            )
        await stop_ledger(lab, even_in_use=True)
    for slot in lab.pool.slots:
        if lease := read_lease(lab.pool, slot.id):
            await drain(lab, lease, 0)
    for instance in () if keep_data else instances:
        shutil.rmtree(instance.datadir, ignore_errors=True)
    for slot in () if keep_data else lab.pool.slots:
        shutil.rmtree(checkpoints_folder(lab.pool, slot), ignore_errors=True)


async def _stop_runs(lab: Lab) -> None:
    async def stop(run: str) -> None:
        with suppress(LabError):  # Its processes are ended next in any case.
            await suite_actions.stop_run(lab, run=run, reason="the demo is over")

    with suppress(LabError):
        await asyncio.gather(*map(stop, run_ids(lab.pool, only_open=True)))
