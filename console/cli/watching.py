"""Commands that only look."""

import asyncio
import os
import signal
from collections.abc import Sequence
from contextlib import ExitStack, aclosing, suppress
from pathlib import Path
from typing import get_args

import click

from console.base.text import format_bytes, format_moment
from console.cli.common import PATH, Invocation, command, table
from console.lab.history import read_history
from console.watch.origins.origin import Origin
from console.watch.snapshot import Snapshot
from probes.records import Extra


@command("status")
def status(cli: Invocation) -> None:
    """Show each slot, with its workers and sessions, once."""

    async def look() -> Snapshot:
        async with cli.origin() as origin:
            return await origin.sample()

    snapshot = asyncio.run(look())
    cli.show(snapshot, "" if cli.as_json else describe(snapshot))


@command("watch")
@click.option("--record", type=PATH, metavar="FILE", help="Also write a recording, for replay.")
@click.option("--max-mb", type=click.IntRange(min=1), help="The recording's size cap.")
@click.option("--packed", is_flag=True, hidden=True, help="For a console on another host.")
def watch(cli: Invocation, record: Path | None, max_mb: int | None, packed: bool) -> None:
    """Show the lab as it changes. With --json, one snapshot a line."""
    with suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(_watch(cli, record, max_mb, packed))


async def _watch(cli: Invocation, record: Path | None, max_mb: int | None, packed: bool) -> None:
    from console.watch.origins.packing import Packer
    from console.watch.recording.writer import DEFAULT_MAX_BYTES, Recorder

    watching = asyncio.current_task()
    assert watching is not None
    for number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, watching.cancel)
    shown: object = None
    packer = Packer() if packed else None
    async with cli.origin() as origin, aclosing(origin.snapshots()) as snapshots:
        if packed:
            _listen_for_wants(origin)
        with ExitStack() as files:
            cap = max_mb << 20 if max_mb else DEFAULT_MAX_BYTES
            recorder = files.enter_context(Recorder(record, max_bytes=cap)) if record else None
            async for snapshot in snapshots:
                if recorder and not recorder.cut:
                    recorder.add(snapshot)
                    if recorder.cut:
                        cli.lab.progress(f"the recording has stopped: {recorder.cut}")
                if packer:
                    click.echo(packer.line(snapshot))
                elif cli.as_json:
                    cli.show(snapshot, "")
                elif shown != (shown := _outline(snapshot)):
                    cli.show(
                        snapshot, f"{format_moment(snapshot.taken_ns)}\n{describe(snapshot)}\n"
                    )


def _listen_for_wants(origin: Origin) -> None:
    """The distant console sends a line of the extras that it wants, whenever that changes."""
    loop = asyncio.get_running_loop()

    def hear() -> None:
        if lines := os.read(0, 4096).splitlines():
            origin.want([it for it in get_args(Extra) if it.encode() in lines[-1].split()])
        else:
            loop.remove_reader(0)

    with suppress(OSError):  # A file, or /dev/null, has nothing to say.
        loop.add_reader(0, hear)


def _outline(snapshot: Snapshot) -> object:
    """What must change before the lab is printed again; ages alone do not."""
    return (
        [(slot.state, slot.lease) for slot in snapshot.slots],
        [(session.server, session.id) for session in snapshot.sessions],
        [worker.pid for worker in snapshot.workers],
        [diagnosis.key for diagnosis in snapshot.diagnoses],
        (snapshot.queue, snapshot.unknown),
    )


def describe(snapshot: Snapshot) -> str:
    slots = [
        (it.id, it.state, it.lease and it.lease.owner, it.lease and it.lease.id, it.why)
        for it in snapshot.slots
    ]
    runs = [(it.id, it.suite, it.owner, it.state, it.phase) for it in snapshot.runs]
    queue = [
        (it.owner, it.slot or "any", format_moment(it.since_ns), it.reason) for it in snapshot.queue
    ]
    workers = [
        (it.pid, it.kind, format_bytes(it.rss), it.slot, it.sessions, it.label)
        for it in snapshot.workers
    ]
    sessions = [
        (it.server, it.id, it.user, it.db, it.command, it.seconds, it.pid, (it.info or "")[:80])
        for it in snapshot.sessions
    ]
    tables: dict[str, Sequence[Sequence[object]]] = {
        "WHERE DIAGNOSIS": [(it.server or it.slot, it.message) for it in snapshot.diagnoses],
        "SLOT STATE OWNER LEASE WHY": slots,
        "WAITING FOR SINCE REASON": queue,
        "RUN SUITE OWNER STATE PHASE": runs,
        "PID KIND RSS SLOT SESSIONS WORKER": workers,
        "SERVER ID USER DB COMMAND TIME PID STATEMENT": sessions,
        "UNKNOWN REASON": [(gap.source, gap.reason) for gap in snapshot.unknown],
    }
    shown = [table(header.split(), rows) for header, rows in tables.items() if rows]
    return "\n\n".join(shown) or "this pool has no slots"


@command("history")
@click.argument("slot", required=False)
@click.option("--limit", type=click.IntRange(min=1), default=100, show_default=True)
@click.option("--before", type=click.IntRange(min=0), help="The `before` of an earlier JSON page.")
def history(cli: Invocation, slot: str | None, limit: int, before: int | None) -> None:
    """Show who took, released and ran what, newest first."""
    page = cli.call(read_history.request(slot=slot, limit=limit, before=before))
    rows = [
        (format_moment(it.at_ns), it.kind, it.slot, it.run or it.lease, it.owner, it.by, it.detail)
        for it in page.events
    ]
    header = ["WHEN", "WHAT", "SLOT", "LEASE/RUN", "OWNER", "BY", "DETAIL"]
    cli.show(page, table(header, rows) if rows else "nothing has happened yet")
