"""`labdeck fetch`, and all of `labdeck top` but its screen."""

import asyncio
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from msgspec.structs import replace

from console.base.errors import BadInput, Unknown
from console.base.redaction import MARK
from console.base.text import counted, format_bytes, safe_text
from console.cli.common import DURATION, PATH, Invocation, command, print_json

if TYPE_CHECKING:
    from console.watch.single_server import SingleServerOrigin

F = TypeVar("F", bound=Callable[..., Any])

_HIDDEN_URL_VARIABLE = "LABDECK_HIDDEN_URL"
SHORTEST_INTERVAL_SECONDS = 0.25


@command("fetch")
@click.argument("run")
@click.option("--output", type=PATH, default=".", metavar="DIR", help="Where to put its folder.")
def fetch(cli: Invocation, run: str, output: Path) -> None:
    """Copy a run's bundle from --host to this machine, and check it.

    RUN is a run's id, or the path of a bundle on the host.
    """
    from console.evidence.fetching import Fetched, fetch_bundle
    from console.runs.queries import read_run
    from console.watch.remote import RemoteOrigin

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


def top_options(function: F) -> F:
    for option in (
        click.option("--interval", type=DURATION, default="1s", help="How often to look."),
        click.option("--ssh", metavar="SSH_HOST", help="Reach the server through this host."),
        # Any more are refused here: click would repeat them, and they may be half a password.
        click.argument("url", nargs=-1, required=True, metavar="URL"),
    ):
        function = option(function)
    return function


def top_origin(*, url: tuple[str, ...], ssh: str | None, interval: float) -> "SingleServerOrigin":
    """Ask for a password if one is needed, while the terminal is still ours."""
    from console.watch.urls import parse_url

    cli = Invocation(click.get_current_context())
    if len(url) > 1:
        raise BadInput("top takes one URL; put it in quotes if it holds a space")
    if interval < SHORTEST_INTERVAL_SECONDS:
        raise BadInput(f"--interval is at least {SHORTEST_INTERVAL_SECONDS} s")
    hidden = os.environ.pop(_HIDDEN_URL_VARIABLE, None)
    typed, ssh = parse_url(hidden or url[0]), ssh or cli.host
    if typed.password and not hidden:
        _start_again_without(url[0])

    from console.watch.single_server import PASSWORD_VARIABLE, SingleServerOrigin, WrongPassword

    origin = SingleServerOrigin(typed, ssh=ssh, interval_seconds=interval)
    may_ask = typed.password is None and sys.stdin.isatty()
    if cli.as_json and not may_ask:
        return origin  # Its sample says what is wrong.
    try:
        asyncio.run(origin.check_login())
    except WrongPassword as refusal:
        if not may_ask:
            raise Unknown(f"{refusal}. Give the password in {PASSWORD_VARIABLE}") from refusal
        question = safe_text(f"Password for {origin.url.user} at {origin.name}")
        typed = replace(typed, password=click.prompt(question, hide_input=True, err=True))
        origin = SingleServerOrigin(typed, ssh=ssh, interval_seconds=interval)
        asyncio.run(origin.check_login())
    except Unknown:
        if not cli.as_json:
            raise
    return origin


def _start_again_without(url: str) -> None:
    """Every account on the machine can read a process's arguments, but not its environment."""
    words = [sys.executable, *(MARK if word == url else word for word in sys.orig_argv[1:])]
    os.execve(sys.executable, words, os.environ | {_HIDDEN_URL_VARIABLE: url})


def print_top_sample(cli: Invocation, origin: "SingleServerOrigin") -> None:
    """Exits 3 where the server could not be read; the sample's `unknown` says why."""
    snapshot = asyncio.run(origin.sample())
    print_json(snapshot)
    if [server.state for server in snapshot.servers] != ["watched"]:
        click.get_current_context().exit(Unknown.exit_code)
