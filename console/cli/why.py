"""`labdeck why`."""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing

import click

from console.base.text import format_moment, safe_text
from console.cli.common import Invocation, command
from console.runs.why import Explanation, explain_saved
from console.watch.snapshot import Diagnosis, Snapshot

_MOST_SECONDS = 8


@command("why")
@click.argument("target", required=False, metavar="[SLOT|RUN|BUNDLE]")
def why(cli: Invocation, target: str | None) -> None:
    """Say what is stuck and who can end it: now, or as a run recorded it."""
    saved = cli.call(explain_saved.request(target=target)) if target else None
    found = saved or _live(asyncio.run(_look(cli)), target)
    lines = [line for it in found.diagnoses for line in _lines(it, dated=saved is not None)]
    lines = lines or ["Nothing was diagnosed." if saved else "Nothing is seen to be stuck."]
    if not (target or found.diagnoses):
        lines.append("For a run that has ended: `labdeck why RUN`. `labdeck runs` lists them.")
    lines += [f"Not seen on {gap.source}: {gap.reason}" for gap in found.unknown]
    cli.show(found, "\n".join(map(safe_text, lines)))


async def _look(cli: Invocation) -> Snapshot:
    """One look; but while connections multiply, as many as it takes to tell a leak."""
    async with cli.origin() as origin:
        first = last = await origin.sample()
    if first.diagnoses or not first.sessions:
        return first
    async with cli.origin() as origin, aclosing(origin.snapshots()) as snapshots:
        async for snapshot in snapshots:
            seconds = (snapshot.taken_ns - first.taken_ns) / 1e9
            is_steady = seconds >= 1 and len(snapshot.sessions) <= len(last.sessions)
            if snapshot.diagnoses or is_steady or seconds + origin.interval_seconds > _MOST_SECONDS:
                return snapshot
            last = snapshot
    return last


def _live(snapshot: Snapshot, slot: str | None) -> Explanation:
    if slot is None:
        return Explanation(snapshot.diagnoses, snapshot.unknown)
    sources = {f"slot {slot}", *(it.name for it in snapshot.servers if it.slot == slot)}
    return Explanation(
        tuple(it for it in snapshot.diagnoses if it.slot == slot),
        tuple(gap for gap in snapshot.unknown if gap.source in sources),
    )


def _lines(diagnosis: Diagnosis, *, dated: bool) -> Iterator[str]:
    when = f"{format_moment(diagnosis.since_ns)}  " if dated and diagnosis.since_ns else ""
    where = f"{diagnosis.server}: " if diagnosis.server else ""
    yield f"{when}{where}{diagnosis.message}"
    if diagnosis.last_statement:
        yield f"  Session {diagnosis.session} last ran: {diagnosis.last_statement}"
