"""Commands that save, restore and compare what is on a slot."""

from typing import Any

import click

from console.base.errors import Unknown
from console.base.text import format_bytes, format_moment
from console.cli.common import Invocation, command, table
from console.lab.leases.drift import NOT_READ_AGAIN
from console.lab.servers import checkpoint_actions as actions
from console.lab.slots.checkpoints import BASELINE, Checkpoint
from console.suites.faults.comparing.action import compare as compare_tables


@command("checkpoint")
@click.argument("verb", type=click.Choice(["save", "list", "remove"]))
@click.argument("slot")
@click.argument("names", nargs=-1, metavar="[NAME]")
@click.option("--automatic", is_flag=True, help="Remove all that resets have kept.")
def checkpoint(
    cli: Invocation, verb: str, slot: str, names: tuple[str, ...], automatic: bool
) -> None:
    """Save, list or remove cold copies of a slot's data. Saving restarts its servers."""
    if automatic and verb != "remove":
        raise click.UsageError("--automatic goes with `checkpoint remove`")
    if len(names) > {"list": 0, "save": 1}.get(verb, len(names)):
        raise click.UsageError(f"too many names for `checkpoint {verb}`")
    if verb == "save":
        saved = cli.call(actions.save_checkpoint.request(slot=slot, name=next(iter(names), None)))
        cli.show(saved, str(saved))
    elif verb == "remove":
        request = actions.remove_checkpoints.request(slot=slot, names=names, automatic=automatic)
        removed = cli.call(request)
        cli.show(removed, str(removed))
    else:
        found = cli.call(actions.list_checkpoints.request(slot=slot))
        rows = list(map(_row, found.checkpoints))
        header = ("NAME", "KIND", "WHEN", "BY", "SIZE")
        cli.show(found, table(header, rows) if rows else f"slot {slot} has no checkpoints")


@command("reset")
@click.argument("slot")
@click.option(
    "--to",
    default=BASELINE,
    metavar="NAME",
    help="A checkpoint, or `undo` for what the last reset replaced. Default: baseline.",
)
def reset(cli: Invocation, slot: str, to: str) -> None:
    """Put both of a slot's servers back to a checkpoint."""
    done = cli.call(actions.reset.request(slot=slot, to=to))
    cli.show(done, str(done))


@command("drift")
@click.argument("slot")
def drift(cli: Invocation, slot: str) -> int:
    """Say how a slot differs from its baseline, and under whose lease that happened."""
    found = cli.call(actions.drift.request(slot=slot))
    lines = [found.headline(), *(f"  {line}" for line in found.lines(None))]
    if not found.has_baseline:
        lines.append(f"Its holder saves one with `labdeck checkpoint save {slot} {BASELINE}`.")
    if not found.live:
        lines.append(NOT_READ_AGAIN)
    cli.show(found, "\n".join(lines))
    is_whole = found.has_baseline and found.at_ns and not found.gaps
    return 0 if is_whole else Unknown.exit_code


def _row(it: Checkpoint) -> tuple[str, ...]:
    return (
        it.name + (" (undo)" if it.is_undo else ""),
        it.kept_how(),
        format_moment(it.facts.at_ns) if it.facts else "unknown",
        it.facts.owner if it.facts else "unknown",
        format_bytes(it.bytes),
    )


@command("compare")
@click.argument("slot")
@click.option("--source", required=True, metavar="[DB.]TABLE", help="On the source server.")
@click.option("--state", required=True, metavar="[DB.]TABLE", help="Its copy, on the state server.")
@click.option("--key", required=True, multiple=True, metavar="COLUMN...", help="What names a row.")
@click.option("--columns", multiple=True, metavar="COLUMN...", help="Default: all of the source's.")
def compare(cli: Invocation, **options: Any) -> int:
    """Find the missing, extra, doubled and differing rows of a copy. Exits 1 if there are any."""
    found = cli.call(compare_tables.request(**options))
    cli.show(found, str(found))
    return 0 if found.equal else 1
