"""The `rules` commands of the service, and of the orchestrators that call it."""

import asyncio
from pathlib import Path
from typing import Any

import click

from console.base import files
from console.base.errors import BadInput
from console.base.text import counted, format_moment
from console.cli.common import DURATION, PATH, Invocation, command, table

DEFAULT_PORT = 8470


@command("serve")
@click.option("--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True)
@click.option("--bind", default="127.0.0.1", show_default=True, help="The address to listen on.")
def serve(cli: Invocation, port: int, bind: str) -> None:
    """Execute nodes for callers that hold task tokens, until SIGTERM."""
    from console.rules.service import serving

    if cli.host:
        raise BadInput("a service runs where it is started; to choose its address, use --bind")
    if not bind.strip():
        raise BadInput("--bind is empty; every address is 0.0.0.0")

    def announce(url: str) -> None:
        cli.show({"url": url}, f"Listening on {url}")

    asyncio.run(serving.serve(cli.lab, bind, port, announce))


@command("token")
@click.argument("flow")
@click.option("--correlation", required=True, metavar="ID", help="Names this run of the flow.")
@click.option("--ttl", "ttl_seconds", type=DURATION, help="How long they may start nodes.")
@click.option("--output", type=PATH, help="A new file for them. Default: under the lab's folder.")
def token(cli: Invocation, **options: Any) -> None:
    """Mint a task token for each node of FLOW, into a private file."""
    from console.rules.service.minting import mint_tokens

    minted = cli.call(mint_tokens.request(**options))
    tokens, until = counted(len(minted.nodes), "token"), format_moment(minted.expires_ns)
    cli.show(minted, f"Wrote {tokens}, good until {until}, to {minted.file}")


@command("export")
@click.argument("orchestrator", type=click.Choice(["kestra"]))
@click.argument("flow")
@click.option("--url", "urls", multiple=True, help="A service's address; give it for each.")
@click.option("--cron", metavar="WHEN", help="Run it on this schedule, such as '0 2 * * *'.")
@click.option("--output", type=PATH, help="A new file to write. Default: standard output.")
def export(
    cli: Invocation,
    orchestrator: str,
    flow: str,
    urls: tuple[str, ...],
    cron: str | None,
    output: Path | None,
) -> None:
    """Write FLOW as a flow of an orchestrator that calls the rule service."""
    from console.rules.service.kestra import export_kestra

    services = list(urls) or [f"http://127.0.0.1:{DEFAULT_PORT}"]
    exported = cli.call(export_kestra.request(flow=flow, urls=services, cron=cron))
    if output:
        files.publish(output, exported.yaml.encode())
    cli.show(exported, f"Wrote {output}" if output else exported.yaml.rstrip())


@command("credential")
@click.argument("verb", type=click.Choice(["create", "list", "revoke"]))
@click.argument("subject", required=False, metavar="[FLOW|ID]")
@click.option("--output", type=PATH, help="For create: a new, private file for the secret.")
def credential(cli: Invocation, verb: str, subject: str | None, output: Path | None) -> None:
    """Create the secret with which an orchestrator runs FLOW; list them; revoke one by its ID."""
    from console.rules.service import credentials

    if verb == "list":
        found = cli.call(credentials.list_credentials.request())
        rows = [
            (it.id, it.flow.name, it.created_by, format_moment(it.created_ns), state)
            for it in found
            if subject in (None, it.flow.name)
            for state in ["revoked" if it.revoked else "valid"]
        ]
        text = table(("ID", "FLOW", "BY", "CREATED", "STATE"), rows) if rows else "There is none."
        cli.show({"credentials": found}, text)
    elif verb == "revoke" and subject:
        done = cli.call(credentials.revoke_credential.request(credential=subject))
        cli.show({"revoked": subject}, done)
    elif verb == "create" and subject and output:
        it = cli.call(credentials.create_credential.request(flow=subject, output=output))
        text = f"Wrote credential {it.id} to {it.file}. Kestra's name for it: {it.kestra_secret}"
        cli.show(it, text)
    else:
        raise BadInput("say `credential create FLOW --output FILE`, or `credential revoke ID`")
