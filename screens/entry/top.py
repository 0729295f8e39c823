"""`labdeck top`."""

import asyncio
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import click
from msgspec.structs import replace

from console.base.errors import BadInput, Unknown
from console.base.redaction import MARK
from console.base.text import safe_text
from console.cli.common import DURATION, PATH, Invocation, command, print_json
from console.databases import trust
from console.databases.observer import fingerprint_of
from console.databases.urls import parse_url
from console.watch.origins.single_server import (
    PASSWORD_VARIABLE,
    NotAccepted,
    SingleServerOrigin,
    WrongPassword,
)
from screens.entry.launch import show

_HIDDEN_URL_VARIABLE = "LABDECK_HIDDEN_URL"
SHORTEST_INTERVAL_SECONDS = 0.25


@command("top")
@click.argument("url", nargs=-1, required=True, metavar="URL")  # Click would print any extra one.
@click.option("--ssh", metavar="SSH_HOST", help="Reach the server through this host.")
@click.option("--interval", type=DURATION, default="1s", help="How often to look.")
@click.option("--record", type=PATH, metavar="FILE", help="Also write a recording, for replay.")
def top(
    cli: Invocation, url: tuple[str, ...], ssh: str | None, interval: float, record: Path | None
) -> int:
    """Watch the sessions of one MySQL, MariaDB or PostgreSQL server. It needs no config."""
    origin = _origin(cli, url, ssh, interval)
    with ExitStack() as files:
        if record:
            from console.watch.recording.writer import Recorder

            origin.recorder = files.enter_context(Recorder(record))
        if not cli.as_json:
            asyncio.run(show([origin], cli.lab))
            return 0
        print_json(snapshot := asyncio.run(origin.sample()))
    return 0 if [it.state for it in snapshot.servers] == ["watched"] else Unknown.exit_code


def _origin(
    cli: Invocation, url: tuple[str, ...], ssh: str | None, interval: float
) -> SingleServerOrigin:
    """Ask for a password if one is needed, while the terminal is still ours."""
    if len(url) > 1:
        raise BadInput("top takes one URL; put it in quotes if it holds a space")
    if interval < SHORTEST_INTERVAL_SECONDS:
        raise BadInput(f"--interval is at least {SHORTEST_INTERVAL_SECONDS} s")
    hidden = os.environ.pop(_HIDDEN_URL_VARIABLE, None)
    typed, ssh = parse_url(hidden or url[0]), ssh or cli.host
    if typed.password and not hidden:
        _start_again_without(url[0])

    origin = SingleServerOrigin(typed, ssh=ssh, interval_seconds=interval)
    may_ask = typed.password is None and sys.stdin.isatty()
    if cli.as_json and not may_ask and not origin.url.needs_trust:
        return origin  # Its sample says what is wrong.
    try:
        _log_in(origin)
    except WrongPassword as refusal:
        if not may_ask:
            raise Unknown(f"{refusal}. Give the password in {PASSWORD_VARIABLE}") from refusal
        question = safe_text(f"Password for {origin.url.user} at {origin.name}")
        typed = replace(typed, password=click.prompt(question, hide_input=True, err=True))
        origin = SingleServerOrigin(typed, ssh=ssh, interval_seconds=interval)
        _log_in(origin)
    except Unknown:
        if not cli.as_json:
            raise
    return origin


def _log_in(origin: SingleServerOrigin) -> None:
    """On a terminal, an unknown server can be accepted here. One that has changed cannot."""
    try:
        asyncio.run(origin.check_login())
    except NotAccepted:
        if not sys.stdin.isatty() or trust.accepted(origin.url):
            raise
        shown = asyncio.run(fingerprint_of(origin.url))
        question = (
            f"{origin.name} is not verified. It {trust.described(shown)}. Send it the password?"
        )
        if not click.confirm(safe_text(question), err=True):
            raise
        trust.accept(origin.url, shown)
        asyncio.run(origin.check_login())


def _start_again_without(url: str) -> None:
    """Every account on the machine can read a process's arguments, but not its environment."""
    words = [sys.executable, *(MARK if word == url else word for word in sys.orig_argv[1:])]
    os.execve(sys.executable, words, os.environ | {_HIDDEN_URL_VARIABLE: url})
