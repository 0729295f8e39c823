"""What crosses between hosts: `labdeck fetch`, and the `labdeck call` that consoles use."""

import asyncio
import importlib
from pathlib import Path

import click

from console.base.errors import BadInput
from console.base.text import counted, format_bytes
from console.cli.common import PATH, Invocation, command
from console.lab.actions.calls import serve_call


@command("fetch")
@click.argument("run")
@click.option("--output", type=PATH, default=".", metavar="DIR", help="Where to put its folder.")
def fetch(cli: Invocation, run: str, output: Path) -> None:
    """Copy a run's bundle from --host to this machine, and check it.

    RUN is a run's id, or the path of a bundle on the host.
    """
    from console.evidence.fetching import Fetched, fetch_bundle
    from console.runs.queries import read_run
    from console.watch.origins.remote import RemoteOrigin

    origin = cli.host and cli.origin()
    if not isinstance(origin, RemoteOrigin):
        raise BadInput("name the lab to copy from: labdeck --host HOST fetch RUN")

    async def copy() -> Fetched:
        async with origin:
            bundle = run if "/" in run else (await origin.call(read_run.request(run=run))).bundle
            return await fetch_bundle(origin, Path(bundle), output, cli.report)

    fetched = asyncio.run(copy())
    size = f"{counted(fetched.files, 'file')}, {format_bytes(fetched.bytes)}"
    verdict = f"; its verdict is {fetched.verdict}" if fetched.verdict else ""
    cli.show(fetched, f"{fetched.bundle}: {size}, checked{verdict}")


def _serve(supervisor: bool) -> None:
    if supervisor:  # Its call has yet to come.
        importlib.import_module("console.runs.supervision.supervisor")
    serve_call()


_AHEAD = click.Option(["--supervisor"], is_flag=True)
call = click.Command("call", callback=_serve, params=[_AHEAD], hidden=True)
