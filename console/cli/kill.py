"""`labdeck kill`."""

from pathlib import Path

import click

from console.cli.common import PATH, Invocation, command
from console.lab.pool import ROLES, Role
from console.lab.servers import killing


@command("kill")
@click.argument("slot")
@click.argument("session", type=click.IntRange(min=1))
@click.option("--role", type=click.Choice(ROLES), default="source", show_default=True)
@click.option("--query", is_flag=True, help="End only its statement.")
@click.option("--token-file", type=PATH, metavar="FILE", help="The lease's token.")
def kill(
    cli: Invocation, slot: str, session: int, role: Role, query: bool, token_file: Path | None
) -> None:
    """End a session on a slot that you hold."""
    request = killing.kill.request(
        slot=slot, session=session, role=role, query=query, token_file=token_file
    )
    killed = cli.call(request)
    cli.show(killed, str(killed))
