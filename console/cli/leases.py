"""Commands that take, keep, use and end leases."""

import os
from pathlib import Path
from typing import Any

import click

from console.base.text import format_moment
from console.cli.common import DURATION, PATH, Invocation, command
from console.lab.leases import actions as leases
from console.lab.leases.settling import Settlement
from console.lab.pool import ROLES, Role

_slot = click.argument("slot")
_token_file = click.option("--token-file", type=PATH, help="The lease's token file.")
_new_token_file = click.option(
    "--token-file", type=PATH, help="Also write the token to this new file, for the batch tools."
)
_ttl = click.option("--ttl", "ttl_seconds", type=DURATION, help="Expire after this long, like 2h.")


@command("acquire")
@click.argument("slot", required=False)
@click.option("--reason", default="", help="What it is for. Everyone sees this.")
@_ttl
@click.option("--wait", "wait_seconds", type=DURATION, default="0", help="Queue for this long.")
@_new_token_file
@click.option("--repair", is_flag=True, help="Take a slot that is down, dirty or unknown.")
def acquire(cli: Invocation, **options: Any) -> None:
    """Lease SLOT, or any free slot."""
    _show_grant(cli, cli.call(leases.acquire.request(**options)))


@command("renew")
@_slot
@_ttl
@_token_file
def renew(cli: Invocation, **options: Any) -> None:
    """Start a lease's ttl again, or take back a draining lease."""
    _show_grant(cli, cli.call(leases.renew.request(**options)))


@command("release")
@_slot
@_token_file
@click.option("--lease", metavar="ID", help="The lease to end. Needed for someone else's.")
@click.option("--reason", default="", help="Why. Needed for someone else's lease.")
@click.option(
    "--wait",
    "wait_seconds",
    type=DURATION,
    default=str(leases.DEFAULT_RELEASE_WAIT_SECONDS),
    help="How long to wait for idle. Default: 3m.",
)
def release(cli: Invocation, **options: Any) -> None:
    """End a lease once the slot is seen idle."""
    _show_end(cli, cli.call(leases.release.request(**options)))


@command("takeover")
@_slot
@click.option("--lease", metavar="ID", required=True, help="The lease to take over.")
@click.option("--reason", required=True, help="Why. It goes into the history.")
@_new_token_file
def takeover(cli: Invocation, **options: Any) -> None:
    """Move a lease to you without freeing the slot."""
    _show_grant(cli, cli.call(leases.takeover.request(**options)))


@command("clear")
@_slot
@click.option("--reason", required=True, help="Why. It goes into the history.")
def clear(cli: Invocation, **options: Any) -> None:
    """Lift a quarantine once the slot is seen idle."""
    _show_end(cli, cli.call(leases.clear.request(**options)))


@command("sql")
@_slot
@click.option("--role", type=click.Choice(ROLES), default="source", show_default=True)
@_token_file
@click.argument("arguments", nargs=-1, metavar="[-- CLIENT_ARGUMENTS...]")
def sql(
    cli: Invocation, slot: str, role: Role, token_file: Path | None, arguments: tuple[str, ...]
) -> int:
    """Open the SQL client on a slot that you hold."""
    from console.lab.shell import open_sql

    _hand_terminal_to_host(cli, ["sql", slot, "--role", role], token_file, arguments)
    request = open_sql.request(slot=slot, role=role, arguments=arguments, token_file=token_file)
    return cli.call(request)


@command("exec")
@_slot
@_token_file
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
def execute(cli: Invocation, slot: str, token_file: Path | None, words: tuple[str, ...]) -> int:
    """Run a command with the variables of a slot that you hold."""
    from console.lab.shell import run_command

    _hand_terminal_to_host(cli, ["exec", slot], token_file, words)
    return cli.call(run_command.request(slot=slot, command=words, token_file=token_file))


def _hand_terminal_to_host(
    cli: Invocation, words: list[str], token_file: Path | None, rest: tuple[str, ...]
) -> None:
    if cli.host:
        token = ["--token-file", str(token_file)] if token_file else []
        program = cli.origin().terminal_command(*words, *token, "--", *rest)
        os.execvp(program[0], program)


def _show_grant(cli: Invocation, grant: leases.Grant) -> None:
    until = f"until {format_moment(grant.expires_ns)}" if grant.expires_ns else "until released"
    lines = [f"{grant.owner} holds slot {grant.slot} {until} (lease {grant.lease})"]
    if drift := grant.drift:
        lines += [f"{drift.headline()}:", *(f"  {line}" for line in drift.lines())]
        if drift.has_baseline:
            lines.append(f"`labdeck reset {grant.slot}` goes back to the baseline.")
    cli.show(grant, "\n".join(lines))


def _show_end(cli: Invocation, settlement: Settlement) -> None:
    seen = "a server is down" if settlement.down else "it was seen idle"
    cli.show(settlement, f"lease {settlement.lease} on slot {settlement.slot} ended: {seen}")
