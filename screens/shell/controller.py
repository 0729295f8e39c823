"""The console without its terminal: it takes commands by name, and gives lines to show."""

import sys
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from functools import lru_cache, partial, partialmethod
from typing import Any

from console.base.text import safe_text
from screens.lines import BLANK, Line, line
from screens.panes.table import Table
from screens.panes.text import Text
from screens.shell import chrome
from screens.shell.about import HelpView, HostsView, MessagesView
from screens.shell.commands import COMMANDS, GROUPS, MAIN_VIEWS, OnSlot, Opens, Runs
from screens.shell.feed import Feed
from screens.shell.keymap import Keymap
from screens.shell.notices import Notices, Notifier
from screens.shell.operator import Memory, Operator
from screens.shell.tab import Tab
from screens.shell.window import Window
from screens.views.diagnoses import Diagnoses
from screens.views.sessions import SessionsView

MAX_COPY_LENGTH = 70_000
"""Terminals drop a longer OSC 52 sequence, or print the rest of it."""


class Controller:
    def __init__(self, feeds: Sequence[Feed], keys: Keymap, window: Window) -> None:
        self.keys = keys
        self.notices = Notices()
        self.tabs = [Tab(feed, keys) for feed in feeds]
        self.tab = self.tabs[0]
        self._window = window
        self._memory = Memory()
        self._footer = lru_cache(maxsize=1)(self._draw_footer)

    def start(self) -> None:
        self.notices.on_change = self._window.redraw
        for tab in self.tabs:
            self._listen_to(tab)

    def offers(self, name: str) -> bool:
        return self._why_not(name) is None

    def _why_not(self, name: str) -> str | None:
        origin, needs = self.tab.feed.origin, COMMANDS[name].needs
        if needs == "hosts" and len(self.tabs) == 1:
            return "This console has one lab. List more under [[hosts]] in the config."
        if needs == "replay" and not self.tab.player:
            return "That key is for `labdeck replay`."
        if name == "threads" and self.tab.player and self.tab.player.bundle:
            return None  # It shows a dump that was saved.
        if needs in ("lab", "write", "remote") and not self.tab.is_live_lab:
            return f"{origin.name} is not a live lab."
        if needs == "remote" and not origin.is_remote:
            return "This lab is on this machine already."
        if needs == "write" and origin.readonly:
            return "This console is read-only."
        if name in MAIN_VIEWS and name != "sessions" and not origin.has_lab:
            return f"{origin.name} has sessions only."
        return None

    def perform(self, name: str) -> None:
        self.notices.mark_read()
        self.tab.after_key()
        if refusal := self._why_not(name):
            self.notices.tell(refusal, "warning")
        else:
            self.handler_of(name)()
        self._window.redraw()

    def handler_of(self, name: str) -> Callable[[], object]:
        match COMMANDS[name].handler:
            case Opens():
                return partial(self.tab.go_to, name)
            case Runs() as runs:
                return partial(self._begin, runs.load(name))
            case OnSlot() as on_slot:
                return partial(self._begin, lambda op: op.act_on_slot(on_slot))
        own: Callable[[], object] = getattr(self, f"on_{name}")
        return own

    def draw(self, width: int, height: int) -> list[Line]:
        """Exactly `height` lines. On a very small screen, the view is the last thing to go."""
        tab = self.tab
        tab.bring_up_to_date(self._window.spawn, self._window.redraw)
        top = [chrome.header(tab, self.tabs, width)]
        if tab.feed.origin.has_lab:
            names = [name for name in (*MAIN_VIEWS, "hosts") if self.offers(name)]
            top.append(chrome.tab_strip(tab, names, self.keys, width))
        if tab.player:
            top.append(chrome.transport(tab.player, tab.view.now_ns, width))
        top += chrome.warnings(tab, width)
        told = {
            it.key for pane in tab.view.panes if isinstance(pane, Diagnoses) for it in pane.told
        }
        bottom = chrome.messages(self.notices.apart_from(told), width, min(6, height // 4))
        bottom.append(self._footer(tab, _hints(tab), width, len(tab.trail) > 1))
        if height - len(top) - len(bottom) < 2:
            top, bottom = top[: height // 4], []
        room = height - len(top) - len(bottom)
        if tab.frame or len(tab.trail) > 1:
            body = tab.view.draw(width, room)
            tab.report_sight()
        else:
            body = [line((" Waiting for the first snapshot…", "faint")), *[BLANK] * room][:room]
        return [*top, *body, *bottom]

    def _draw_footer(self, tab: Tab, hints: tuple[str, ...], width: int, deep: bool) -> Line:
        playing = ("pause", "step", "next_event", "faster", "seek") if tab.player else ()
        names = filter(self.offers, dict.fromkeys((*playing, *hints)))
        return chrome.footer(names, self.keys, width, deep=deep)

    def _listen_to(self, tab: Tab) -> None:
        alerts = None
        if tab.is_live_lab:
            from screens.shell.alerts import Alerts

            alerts = Alerts(tab, self._notifier(tab))

        def on_news() -> None:
            if alerts and tab.feed.frame:
                alerts.update(tab.feed.frame.snapshot)
            if tab is self.tab or isinstance(self.tab.view, HostsView):
                self._window.redraw()

        tab.feed.on_change = on_news
        on_news()

    def _notifier(self, tab: Tab) -> Notifier:
        where = f"{tab.feed.origin.name}: " if len(self.tabs) > 1 else ""
        return Notifier(self._window, self.notices, where)

    def _begin(self, operation: Callable[[Operator], Coroutine[Any, Any, None]]) -> None:
        Operator(self.tab, self._notifier(self.tab), self._memory).begin(operation)

    def _move(self, rows: int = 0, pages: int = 0) -> None:
        pane = self.tab.view.focus
        pane.move(rows + pages * pane.page)

    def _move_sideways(self, columns: int) -> None:
        self.tab.view.focus.move_sideways(columns)

    def _move_focus(self, step: int) -> None:
        self.tab.view.move_focus(step)

    def _on_table(self, change: Callable[[Table[object]], None]) -> None:
        if isinstance(pane := self.tab.view.focus, Table):
            change(pane)

    def _find(self, step: int) -> None:
        self.tab.view.focus.find(step)

    on_next_match, on_previous_match = partialmethod(_find, 1), partialmethod(_find, -1)
    on_down, on_up = partialmethod(_move, 1), partialmethod(_move, -1)
    on_right, on_left = partialmethod(_move_sideways, 1), partialmethod(_move_sideways, -1)
    on_page_down, on_page_up = partialmethod(_move, pages=1), partialmethod(_move, pages=-1)
    on_first, on_last = partialmethod(_move, -sys.maxsize), partialmethod(_move, sys.maxsize)
    on_next_pane, on_previous_pane = partialmethod(_move_focus, 1), partialmethod(_move_focus, -1)
    on_sort = partialmethod(_on_table, Table.sort_by_next)
    on_reverse = partialmethod(_on_table, Table.reverse)

    def on_hosts(self) -> None:
        self.tab.open(HostsView(self.tab.context, [tab.feed for tab in self.tabs]))

    def on_messages(self) -> None:
        self.tab.open(MessagesView(self.tab.context, self.notices))

    def on_help(self) -> None:
        self.tab.open(HelpView(self.tab.context, self.keys, self.offers))

    def on_palette(self) -> None:
        self._window.ask_command(list(filter(self.offers, _IN_PALETTE)))

    def on_theme(self) -> None:
        self._window.switch_theme()

    def on_quit(self) -> None:
        self._window.exit()

    def on_suspend(self) -> None:
        self._window.spawn(self._suspend())

    async def _suspend(self) -> None:
        """A stopped console that stayed connected would keep a slot from being seen idle."""
        async with AsyncExitStack() as resting:
            for tab in self.tabs:
                await resting.enter_async_context(tab.feed.resting())
            self._window.stop_for_shell()

    def on_next_host(self) -> None:
        self.tab = self.tabs[(self.tabs.index(self.tab) + 1) % len(self.tabs)]

    def on_detail(self) -> None:
        view = self.tab.view
        if isinstance(view, HostsView):
            self.tab.back()
            self.tab = next(tab for tab in self.tabs if tab.feed is view.table.selected)
        elif opened := view.detail():
            self.tab.open(opened)

    def on_back(self) -> None:
        if (pane := self.tab.view.focus).query:
            pane.filter("")
        elif not self.tab.back():
            self.notices.unread.clear()

    def on_close(self) -> None:
        if not self.tab.back():
            self._window.exit()

    def on_filter(self) -> None:
        pane = self.tab.view.hold_focus()

        def apply(query: str) -> None:
            pane.filter(query)
            self._window.redraw()

        self._window.ask_filter(pane.query, apply)

    def on_idle(self) -> None:
        if isinstance(view := self.tab.view, SessionsView):
            view.table.hides_idle = not view.table.hides_idle
            view.frame = None

    def on_pause(self) -> None:
        if self.tab.player:
            self._begin(Runs("replay").load("play"))
        else:
            self.tab.paused = None if self.tab.paused else self.tab.frame

    def on_copy(self) -> None:
        text, save = self.tab.selected_text(), self.keys.key("save")
        if not text:
            self.notices.tell("Nothing is selected.", "warning")
        elif len(text.encode()) > MAX_COPY_LENGTH:
            self.notices.tell(
                f"Too long for a terminal to copy. Press {save} to save it.", "warning"
            )
        else:
            self._window.copy_to_clipboard(text)
            start = safe_text(text[:40]) + "…" * (len(text) > 40)
            self.notices.tell(f"“{start}” sent to the terminal. Press {save} to save it to a file.")


def _hints(tab: Tab) -> tuple[str, ...]:
    is_searching = isinstance(tab.view.focus, Text) and bool(tab.view.focus.query)
    return ("next_match", "previous_match") * is_searching + tab.view.hints


_IN_PALETTE = [
    name
    for name in sorted(COMMANDS, key=lambda name: COMMANDS[name] not in GROUPS["Acting"])
    if name not in ("palette", "close", "detail", "up", "down", "page_up", "page_down")
]
