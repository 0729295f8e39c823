"""The life of a service process: listen, tidy up now and then, and drain on a signal."""

import asyncio
import signal
from collections.abc import Callable

from aiohttp import web

from console.base.errors import BadInput, LabError, Refused
from console.base.redaction import SECRETS
from console.lab.context import Lab
from console.rules.attempt import stopped
from console.rules.reconcile import tidy
from console.rules.service.app import Service
from console.rules.site import Site, open_site

TIDY_SECONDS = 900


async def serve(lab: Lab, bind: str, port: int, on_listening: Callable[[str], None]) -> None:
    if lab.readonly:
        raise Refused("a rule service changes things, and this labdeck is read-only")

    def log(text: str) -> None:
        lab.progress(SECRETS.text(text))

    async with open_site(lab) as site:
        service, signalled = Service(site, log), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, signalled.set)
        runner = web.AppRunner(service.application(), access_log=None, shutdown_timeout=5)
        await runner.setup()
        tidying = asyncio.create_task(_tidy_for_ever(site, log))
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


async def _tidy_for_ever(site: Site, log: Callable[[str], None]) -> None:
    while True:
        await asyncio.sleep(TIDY_SECONDS)
        try:
            troubles = (await tidy(site)).troubles
        except LabError as error:
            troubles = [str(error)]
        for trouble in troubles:
            log(f"reconcile: {trouble}")
