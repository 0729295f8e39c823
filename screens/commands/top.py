"""`labdeck top`."""

import asyncio
from typing import Any

from console.cli.common import Invocation, command
from console.cli.remote import print_top_sample, top_options, top_origin


@command("top")
@top_options
def top(cli: Invocation, **options: Any) -> None:
    """Watch the sessions of one MySQL, MariaDB or PostgreSQL server. It needs no config."""
    origin = top_origin(**options)
    if cli.as_json:
        print_top_sample(cli, origin)
    else:
        from screens.launch import show

        asyncio.run(show([origin], cli.lab))
