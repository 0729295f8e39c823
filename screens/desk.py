"""The console without its terminal: it takes commands by name, and gives lines to show."""

import importlib
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from console.base.text import safe_text
from screens import chrome
from screens.feed import Feed
from screens.keys import COMMANDS, GROUPS, Keymap
from screens.lines import BLANK, Line, line
from screens.notices import Board
from screens.operations.catalogue import OPERATIONS
from screens.operations.operator import Memory, Operator
from screens.tab import MAIN_VIEWS, Tab
from screens.views.about import HelpView, HostsView, MessagesView
from screens.views.sessions import SessionsView
from screens.voice import Voice
from screens.widgets.table import Table
from screens.window import Window

MAX_COPY_LENGTH = 70_000
"""Terminals drop a longer OSC 52 sequence, or print the rest of it."""


class Desk:
    def __init__(self, feeds: Sequence[Feed], keys: Keymap, window: Window) -> None:
        self.keys = keys
        self.board = Board()
        self.tabs = [Tab(feed, keys) for feed in feeds]
        self.tab = self.tabs[0]
        self._window = window
        self._memory = Memory()
        self._footer = lru_cache(maxsize=1)(self._draw_footer)
        self._handlers: dict[str, Callable[[], object]] = {
            **{name: partial(self._go_to, name) for name in MAIN_VIEWS},
            **{name: partial(self._operate, name) for name in OPERATIONS},
            "hosts": lambda: self.tab.open(HostsView(self.tab.scene, feeds)),
            "next_host": self._next_host,
            "messages": lambda: self.tab.open(MessagesView(self.tab.scene, self.board)),
            "help": lambda: self.tab.open(HelpView(self.tab.scene, self.offers)),
            "down": lambda: self.tab.view.focus.move(1),
            "up": lambda: self.tab.view.focus.move(-1),
            "page_down": lambda: self.tab.view.focus.move(self.tab.view.focus.page),
            "page_up": lambda: self.tab.view.focus.move(-self.tab.view.focus.page),
            "first": lambda: self.tab.view.focus.move(-sys.maxsize),
            "last": lambda: self.tab.view.focus.move(sys.maxsize),
            "next_pane": lambda: self.tab.view.move_focus(1),
            "previous_pane": lambda: self.tab.view.move_focus(-1),
            "detail": self._detail,
            "back": self._back,
            "close": self._close,
            "quit": window.exit,
            "filter": self._filter,
            "sort": partial(self._on_table, Table.sort_by_next),
            "reverse": partial(self._on_table, Table.reverse),
            "idle": self._toggle_idle,
            "pause": self._pause,
            "copy": self._copy,
            "theme": window.switch_theme,
            "palette": lambda: window.ask_command(list(filter(self.offers, _IN_PALETTE))),
        }

    def start(self) -> None:
        self.board.on_change = self._window.redraw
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
        self.board.mark_read()
        self.tab.after_key()
        if refusal := self._why_not(name):
            self.board.tell(refusal, "warning")
        else:
            self._handlers[name]()
        self._window.redraw()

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
        bottom = chrome.messages(self.board, width, min(6, height // 4))
        bottom.append(self._footer(tab, tab.view.hints, width, len(tab.trail) > 1))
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
        attendant = None
        if tab.is_live_lab:
            from screens.attention import Attendant

            attendant = Attendant(tab, self._voice(tab))

        def on_news() -> None:
            if attendant and tab.feed.frame:
                attendant.attend(tab.feed.frame.snapshot)
            if tab is self.tab or isinstance(self.tab.view, HostsView):
                self._window.redraw()

        tab.feed.on_change = on_news
        on_news()

    def _voice(self, tab: Tab) -> Voice:
        where = f"{tab.feed.origin.name}: " if len(self.tabs) > 1 else ""
        return Voice(self._window, self.board, where)

    def _operate(self, name: str) -> None:
        module = importlib.import_module(f"screens.operations.{OPERATIONS[name]}")
        Operator(self.tab, self._voice(self.tab), self._memory).begin(getattr(module, name))

    def _go_to(self, name: str) -> None:
        self.tab.go_to(name)

    def _next_host(self) -> None:
        self.tab = self.tabs[(self.tabs.index(self.tab) + 1) % len(self.tabs)]

    def _detail(self) -> None:
        view = self.tab.view
        if isinstance(view, HostsView):
            self.tab.back()
            self.tab = next(tab for tab in self.tabs if tab.feed is view.table.selected)
        elif opened := view.detail():
            self.tab.open(opened)

    def _back(self) -> None:
        if (pane := self.tab.view.focus).query:
            pane.filter("")
        elif not self.tab.back():
            self.board.unread.clear()

    def _close(self) -> None:
        if not self.tab.back():
            self._window.exit()

    def _filter(self) -> None:
        pane = self.tab.view.hold_focus()

        def apply(query: str) -> None:
            pane.filter(query)
            self._window.redraw()

        self._window.ask_filter(pane.query, apply)

    def _on_table(self, change: Callable[[Table[object]], None]) -> None:
        if isinstance(pane := self.tab.view.focus, Table):
            change(pane)

    def _toggle_idle(self) -> None:
        if isinstance(view := self.tab.view, SessionsView):
            view.table.hides_idle = not view.table.hides_idle
            view.frame = None

    def _pause(self) -> None:
        if self.tab.player:
            self._operate("play")
        else:
            self.tab.paused = None if self.tab.paused else self.tab.frame

    def _copy(self) -> None:
        text, save = self.tab.selected_text(), self.keys.key("save")
        if not text:
            self.board.tell("Nothing is selected.", "warning")
        elif len(text.encode()) > MAX_COPY_LENGTH:
            self.board.tell(f"Too long for a terminal to copy. Press {save} to save it.", "warning")
        else:
            self._window.copy_to_clipboard(text)
            start = safe_text(text[:40]) + "…" * (len(text) > 40)
            self.board.tell(f"“{start}” sent to the terminal. Press {save} to save it to a file.")


_IN_PALETTE = [
    name
    for name in sorted(COMMANDS, key=lambda name: COMMANDS[name] not in GROUPS["Acting"])
    if name not in ("palette", "close", "detail", "up", "down", "page_up", "page_down")
]
