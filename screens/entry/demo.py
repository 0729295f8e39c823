"""`labdeck demo`."""

import asyncio
import os
import shlex
from contextlib import suppress
from pathlib import Path

import click

from console import wiring
from console.base.errors import BadInput, Refused
from console.cli.common import PATH, Invocation, command
from console.evidence.verdict import EXIT_CODES
from console.lab.context import Lab
from screens.entry.launch import show


@command("demo")
@click.option("--dir", "folder", type=PATH, metavar="DIR", help="Default: a temporary folder.")
@click.option("--headless", is_flag=True, help="Run the demo's suites with no screen.")
def demo(cli: Invocation, folder: Path | None, headless: bool) -> int:
    """Make a sandbox lab, run an example on it, and open the console."""
    from console.demo.session import Demo

    _check_options(cli, headless)
    os.environ["LABDECK_OWNER"] = cli.lab.owner
    session = Demo(cli.lab, folder)
    try:
        if not headless:
            asyncio.run(session.run_with(_open_console))
            return 0
        result = asyncio.run(session.run_headless())
    except asyncio.CancelledError:
        return 128 + (session.ended_by or 0)
    finally:
        if session.output.is_dir():
            with suppress(OSError):  # The terminal is gone.
                cli.lab.progress(
                    f"The demo's bundles are in {session.output}\n"
                    f"To go back to it: labdeck demo --dir {shlex.quote(str(session.folder))}"
                )
    lines = [f"{run.verdict}: {run.bundle}" for run in result.runs]
    lines += result.findings if result.verdict != "pass" else ()
    cli.show(result, "\n".join(lines))
    return EXIT_CODES[result.verdict]


def _check_options(cli: Invocation, headless: bool) -> None:
    if cli.lab.readonly:
        raise Refused("the demo makes a lab, and this labdeck is read-only")
    if cli.host:
        raise BadInput("the demo runs on this machine; leave out --host")
    if not headless and (cli.as_json or not (os.isatty(0) and os.isatty(2))):
        raise BadInput("the console needs a terminal, and has no JSON form; pass --headless")


async def _open_console(config: Path) -> None:
    lab = Lab(config)
    await show([wiring.local_origin(lab)], lab)
