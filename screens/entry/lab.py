"""The console on a lab: live, with no command, or as it was, with `replay`."""

import asyncio
import os
from pathlib import Path

import click

from console.cli.common import PATH, Invocation, command
from console.watch.origins.origin import Origin
from console.watch.origins.replay import ReplayOrigin
from screens.entry.launch import refuse_json, show
from screens.entry.naming import ask_for_a_name


@command("console")
def lab(cli: Invocation) -> None:
    """Open the console on the lab here and on each host in the config, or on `--host` alone."""
    refuse_json(cli)
    if not cli.host and os.isatty(0):
        ask_for_a_name(cli.lab)
    asyncio.run(show(_origins(cli), cli.lab))


def _origins(cli: Invocation) -> list[Origin]:
    config = cli.lab.config
    if cli.host or not config.hosts:
        return [cli.origin()]
    from console.watch.origins.remote import remote_origin

    here = [cli.origin()] if cli.lab.has_pool or config.servers else []
    return [*here, *(remote_origin(cli.lab, it.name, patient=True) for it in config.hosts)]


@command("replay")
@click.argument("path", type=PATH, metavar="BUNDLE|RECORDING")
def replay(cli: Invocation, path: Path) -> None:
    """Play a run's bundle, a recording or a resources.json in the console."""
    refuse_json(cli)
    asyncio.run(show([ReplayOrigin(path)], cli.lab))
