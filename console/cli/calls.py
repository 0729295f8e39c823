"""`labdeck call`, which consoles use and people do not."""

import click

from console.lab.calls import serve_call

call = click.Command("call", callback=serve_call, hidden=True)
