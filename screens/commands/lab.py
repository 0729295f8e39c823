"""`labdeck` with no command."""

import asyncio

from console.cli.common import Invocation, command
from console.watch.origin import Origin
from screens.launch import refuse_json, show


@command("console")
def lab(cli: Invocation) -> None:
    """Open the console on the lab here and on each host in the config, or on `--host` alone."""
    refuse_json(cli)
    asyncio.run(show(_origins(cli), cli.lab))


def _origins(cli: Invocation) -> list[Origin]:
    config = cli.lab.config
    if cli.host or not config.hosts:
        return [cli.origin()]
    from console.watch.remote import listed_origins

    # A laptop's config may list hosts and nothing else.
    has_pool = config.pool or (cli.lab.config_file.folder / "pool.json").exists()
    here = [cli.origin()] if has_pool or config.servers else []
    return [*here, *listed_origins(cli.lab)]
