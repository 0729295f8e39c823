"""What is on a slot: how it differs from its baseline, and its checkpoints."""

from collections.abc import Hashable
from operator import attrgetter

from console.base.text import format_bytes, format_moment
from console.lab.leases.drift import NOT_READ_AGAIN, Drift
from console.lab.servers.checkpoint_actions import drift, known_drift, list_checkpoints
from console.lab.slots.checkpoints import Checkpoint
from console.lab.slots.fingerprint import SlotChange
from console.watch.snapshot import Snapshot
from screens.lines import Cell, line
from screens.panes.table import Column, Table, number, person
from screens.panes.text import Facts
from screens.views.view import Subject, View, ViewContext

_IN_THE_DETAIL = 3


def _summary(found: Drift) -> Cell:
    return f"{found.headline('It')}.", "warning" if found.changes or found.gaps else ""


async def known_drift_facts(context: ViewContext, slot: str) -> list[tuple[str, Cell]]:
    """For the slot's detail: as last read, since a job may be at work there."""
    found = await context.origin.call(known_drift.request(slot=slot))
    lines = list(map(str, found.changes[:_IN_THE_DETAIL]))
    if more := len(found.changes) - len(lines):
        lines.append(f"{context.key('drift')} lists the other {more}.")
    return [("Drift", _summary(found)), *(("", it) for it in lines)] if found.at_ns else []


def _change_table() -> Table[SlotChange]:
    columns: list[Column[SlotChange]] = [
        Column("Server", attrgetter("server")),
        Column("Kind", attrgetter("kind"), spare=1),
        Column("Name", attrgetter("name"), most=36),
        person("By", lambda it: it.by.owner if it.by else ("unknown", "faint")),
        Column("Change", lambda it: it.how()),
    ]
    return Table("Drift", columns, attrgetter("subject"), note=lambda it: line(str(it)))


class DriftView(View):
    hints = ("back", "reset", "save_checkpoint", "remove_checkpoint", "filter", "next_pane")

    def __init__(self, context: ViewContext, slot_id: str) -> None:
        super().__init__(context)
        self.title, self.about, self._id = f"drift {slot_id}", Subject(slot_id), slot_id
        columns: list[Column[Checkpoint]] = [
            Column("Name", lambda it: it.name + " (undo)" * it.is_undo, most=40),
            Column("Kind", lambda it: it.kept_how()),
            Column("When", lambda it: format_moment(it.facts.at_ns) if it.facts else "", spare=1),
            number("Size", attrgetter("bytes"), format_bytes),
            Column("By", lambda it: it.facts.owner if it.facts else "", least=8),
        ]
        self._facts, self._changes = Facts(f"Slot {slot_id}"), _change_table()
        self._checkpoints = Table("Checkpoints", columns, attrgetter("name"))
        self._focus = self._changes
        self.panes = (self._facts, self._changes, self._checkpoints)

    async def load(self) -> None:
        found = await self.context.origin.call(drift.request(slot=self._id))
        listed = await self.context.origin.call(list_checkpoints.request(slot=self._id))
        gaps = (("Not compared", (gap, "warning")) for gap in found.gaps)
        stale = () if found.live else (("", (NOT_READ_AGAIN, "warning")),)
        self._facts.tell([("Drift", _summary(found)), *stale, *gaps])
        self._changes.show(found.changes)
        self._checkpoints.empty = f"None. {self.context.key('save_checkpoint')} saves one."
        self._checkpoints.show(listed.checkpoints)

    def reload_key(self, snapshot: Snapshot) -> Hashable:
        """Each load may visit the servers, so it follows a change of holder, and no clock."""
        return tuple(it.lease and it.lease.id for it in snapshot.slots if it.id == self._id)
