"""The console on a lab: live, with no command, or as it was, with `replay`."""

import asyncio
import os
from pathlib import Path

import click

from console.base.errors import BadInput
from console.cli.common import PATH, Invocation, command
from console.runs.summary import bundle_named
from console.watch.origins.origin import Origin
from console.watch.origins.replay import ReplayOrigin
from screens.entry.launch import refuse_json, show
from screens.entry.naming import ask_for_a_name

_LEAD_SECONDS = 10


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
@click.argument("path", type=PATH, metavar="RUN|BUNDLE|RECORDING")
@click.option("--case", metavar="NAME", help="Start just before this case ended.")
def replay(cli: Invocation, path: Path, case: str | None) -> None:
    """Play a run's bundle, a recording or a resources.json in the console."""
    refuse_json(cli)
    if cli.host and not path.exists():
        raise BadInput(f"a replay is read here: first `labdeck --host {cli.host} fetch {path}`")
    player = ReplayOrigin(path := bundle_named(cli.lab, path))
    if case:
        player.seek(_just_before_its_end(path, case))
    asyncio.run(show([player], cli.lab))


def _just_before_its_end(bundle: Path, name: str) -> int:
    from console.evidence.causes.saved import saved_causes
    from console.evidence.contents import contents_of
    from console.evidence.run_facts import facts_of

    cases = facts_of(contents_of(bundle)).cases if bundle.is_dir() else ()
    if not (case := next((it for it in cases if it.name == name and it.started_ns), None)):
        raise BadInput(f"{bundle}: no case named {name!r} ran in it")
    cause = saved_causes(bundle).get(name)
    end_ns = cause.at_ns if cause else case.finished_ns or 0
    return max(case.started_ns or 0, end_ns - _LEAD_SECONDS * 10**9)
