"""The life of a service process: listen, tidy up now and then, and drain on a signal."""

import asyncio
import signal
from collections.abc import Callable

from aiohttp import web

from console.base.errors import BadInput, LabError, Refused
from console.base.redaction import SECRETS
from console.base.waiting import stopped
from console.lab.context import Lab
from console.rules.nodes.reconcile import tidy
from console.rules.service.app import Service
from console.rules.storage import Storage, open_storage

TIDY_SECONDS = 900


async def serve(lab: Lab, bind: str, port: int, on_listening: Callable[[str], None]) -> None:
    if lab.readonly:
        raise Refused("a rule service changes things, and this labdeck is read-only")

    def log(text: str) -> None:
        lab.progress(SECRETS.text(text))

    async with open_storage(lab) as storage:
        service, signalled = Service(storage, log), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, signalled.set)
        runner = web.AppRunner(service.application(), access_log=None, shutdown_timeout=5)
        await runner.setup()
        tidying = asyncio.create_task(_tidy_for_ever(storage, log))
        try:
            on_listening(await _listen(runner, bind, port))
            await signalled.wait()
            log("Shutting down")
            await service.drain()
        finally:
            await stopped(tidying)
            await runner.cleanup()


async def _listen(runner: web.AppRunner, bind: str, port: int) -> str:
    try:
        await web.TCPSite(runner, bind, port).start()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise BadInput(f"cannot listen on {bind} port {port}: {cause}") from error
    host, port = runner.addresses[0][:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


async def _tidy_for_ever(storage: Storage, log: Callable[[str], None]) -> None:
    while True:
        await asyncio.sleep(TIDY_SECONDS)
        try:
            troubles = (await tidy(storage)).troubles
        except LabError as error:
            troubles = [str(error)]
        for trouble in troubles:
            log(f"reconcile: {trouble}")
