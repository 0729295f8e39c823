"""Views of the console itself: its keys, its notices and its hosts."""

from collections import Counter
from collections.abc import Callable, Sequence

from console.base.text import format_duration
from screens.lines import BLANK, Cell, Line, clock, line, state
from screens.panes.table import Column, Table, number
from screens.panes.text import Text
from screens.shell.commands import GROUPS
from screens.shell.feed import Feed
from screens.shell.keymap import Keymap
from screens.shell.notices import Notices
from screens.views.frame import Frame
from screens.views.view import View, ViewContext


class HelpView(View):
    title = "Help"
    hints = ("back", "filter")

    def __init__(self, context: ViewContext, keys: Keymap, offers: Callable[[str], bool]) -> None:
        super().__init__(context)
        lines: list[Line] = []
        for group, commands in GROUPS.items():
            rows = [
                line(
                    (f"{' '.join(keys.keys(command.name)):<13}", "bold accent"),
                    (f"{command.name:<15}", "faint"),
                    command.help,
                )
                for command in commands
                if offers(command.name)
            ]
            lines += [line((group, "bold")), *rows, BLANK] if rows else []
        text = Text("Keys", indent=28)
        text.show([*lines, line(("Remap them by name under [console.keys].", "faint"))])
        self.panes = (text,)


class MessagesView(View):
    title = "Messages"
    hints = ("back", "filter", "copy")

    def __init__(self, context: ViewContext, notices: Notices) -> None:
        super().__init__(context)
        self._notices = notices
        self._text = Text("Messages", follow=True, indent=9)
        self.panes = (self._text,)

    def draw(self, width: int, height: int) -> list[Line]:
        self._notices.unread.clear()
        told = [line((f"{clock(n.at_ns)} ", "faint"), (n.text, n.tone)) for n in self._notices.all]
        self._text.show(told or [line(("Nothing yet.", "faint"))])
        return super().draw(width, height)


class HostsView(View):
    title = "Hosts"
    hints = ("detail", "next_host")

    def __init__(self, context: ViewContext, feeds: Sequence[Feed]) -> None:
        super().__init__(context)
        self._feeds = feeds
        columns: list[Column[Feed]] = [
            Column("Host", lambda feed: (feed.origin.name, "bold")),
            Column("Link", _link),
            number("Runs", lambda feed: _count(feed.frame, "runs")),
            number("Workers", lambda feed: _count(feed.frame, "workers")),
            number("Sessions", lambda feed: _count(feed.frame, "sessions")),
            number("Queue", lambda feed: _count(feed.frame, "queue")),
            Column("Slots", lambda feed: slot_counts(feed.frame)),
        ]
        self.table = Table("Hosts", columns, id, note=lambda feed: _why(feed.trouble))
        self.panes = (self.table,)

    def draw(self, width: int, height: int) -> list[Line]:
        self.table.show(self._feeds)
        return super().draw(width, height)


def _link(feed: Feed) -> Cell:
    if feed.frame is None:
        return state("lost") if feed.trouble else ("connecting", "faint")
    return (f"stale {format_duration(feed.age)}", "bad") if feed.trouble else state("live")


def _why(trouble: str | None) -> Line:
    return line((trouble, "bad")) if trouble else ()


def _count(frame: Frame | None, field: str) -> int | None:
    return len(getattr(frame.snapshot, field)) if frame else None


def slot_counts(frame: Frame | None) -> str:
    counts = Counter(slot.state for slot in frame.snapshot.slots) if frame else {}
    return ", ".join(f"{count} {name}" for name, count in counts.items())
