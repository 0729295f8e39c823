"""`labdeck trust`."""

import click

from console.cli.common import Invocation, command
from console.databases.urls import parse_url
from console.lab import trusting


@command("trust")
@click.argument("url")
@click.option("--ssh", metavar="SSH_HOST", help="Reach the server through this host.")
@click.option("--fingerprint", metavar="SHA256", help="Accept only this certificate, or `none`.")
@click.option("--forget", is_flag=True, help="Take an acceptance back.")
def trust(
    cli: Invocation, url: str, ssh: str | None, fingerprint: str | None, forget: bool
) -> None:
    """Accept a distant server's certificate, or its lack of one, so that it may get a password."""
    bare = parse_url(url).without_login
    if forget:
        done = cli.call(trusting.forget_server.request(url=bare, ssh=ssh))
    else:
        done = cli.call(trusting.accept_server.request(url=bare, ssh=ssh, fingerprint=fingerprint))
    cli.show({"message": done}, done)
