"""`labdeck threads`."""

import click

from console import suite_actions
from console.base.text import safe_text
from console.cli.common import Invocation, command
from console.evidence.causes.threads import threads_as_lines


@command("threads")
@click.argument("pid", type=click.IntRange(1, 1 << 31))
def threads(cli: Invocation, pid: int) -> None:
    """Pause a JVM for one thread dump, and show its threads with their sessions."""
    seen = cli.call(suite_actions.dump_threads.request(pid=pid))
    texts = ("\n".join(safe_text(text) for text, _ in threads_as_lines(it)) for it in seen.jvms)
    cli.show(seen, "\n\n".join(texts))
