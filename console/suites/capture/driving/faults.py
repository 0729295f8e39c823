"""What the extra cases do to the servers."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from console.base.errors import Unknown
from console.base.files import PRIVATE, json_bytes, publish
from console.lab import history
from console.lab.pool import Login
from console.lab.servers.lifecycle import STOP_SECONDS
from console.lab.servers.process import launch
from console.lab.slots.idle import SlotObserver
from console.lab.slots.server_lookup import server_process
from console.runs.case import CaseRun
from console.suites.capture.driving.namespaces import Namespace, on_both_servers
from console.system.stopping import end_process

_SOURCE_IS_STOPPED = "source is stopped"


async def stop_source(case: CaseRun) -> None:
    """An orderly stop: the server goes back to other people afterwards."""
    run, process = case.run, server_process(case.slot.source)
    if process is None or not (await case.observer.check_server("source")).identified:
        raise Unknown(f"{case.slot.server_name('source')} is not a process of this pool to restart")
    case.outcome.memo[_SOURCE_IS_STOPPED] = True
    run.save()
    if not await end_process(process, crash=False, seconds=STOP_SECONDS):
        raise Unknown(f"{case.slot.server_name('source')} did not stop")
    lease = run.leases[case.slot.id]
    history.record(run.lab, "server stopped", f"source, by {case.name}", lease=lease, run=run.id)


async def start_source_again(case: CaseRun) -> None:
    """Does nothing unless this case stopped it, so a run that ends in between can call it too."""
    if case.outcome.memo.get(_SOURCE_IS_STOPPED):
        run, lease = case.run, case.run.leases[case.slot.id]
        process = await launch(run.lab, case.slot.source)
        case.outcome.memo[_SOURCE_IS_STOPPED] = False
        detail = f"source, process {process.pid}"
        history.record(run.lab, "server started", detail, lease=lease, run=run.id)


@asynccontextmanager
async def blind_observer(case: CaseRun, namespace: Namespace) -> AsyncIterator[SlotObserver]:
    """An observer whose account has no privilege at all. The run's clean-up drops the account."""
    run = case.run
    login = Login(namespace.blind_user, run.keep_secret(secrets.token_hex(24)))
    credentials = run.private / f"{login.user}.json"
    publish(credentials, json_bytes(login), PRIVATE)
    create = f"CREATE USER {namespace.blind_account} IDENTIFIED BY '{login.password}'"
    await on_both_servers(case.observer, [create])
    slot = replace(case.slot, credentials_ref=credentials)
    async with SlotObserver(slot, run.lab.config.watch.deadline_seconds) as observer:
        yield observer
