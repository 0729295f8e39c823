"""The console's place in one lab: the open views, and the frame that they show."""

import time
from collections.abc import Callable, Collection, Coroutine, Hashable
from typing import Any

from console.base.errors import LabError, as_lab_error
from console.base.text import safe_text
from console.watch.snapshot import SessionKey
from probes.records import Extra
from screens.shell.commands import MAIN_VIEWS
from screens.shell.feed import Feed
from screens.shell.keymap import Keymap
from screens.views.frame import Frame
from screens.views.view import View, ViewContext

MAX_DEPTH = 12
SESSIONS_PER_SECOND_OF_WAIT = 200


class Tab:
    def __init__(self, feed: Feed, keys: Keymap) -> None:
        self.feed = feed
        self.keys = keys
        self.context = ViewContext(feed.origin, keys.key)
        self.player = feed.player
        self.is_live_lab = feed.origin.has_lab and not feed.player
        self.paused: Frame | None = None
        self.acted = False
        """An action has ended since the alerts last looked."""
        self.main = ""
        self.trail: list[View] = []
        self._mains: dict[str, View] = {}
        self._loading: set[View] = set()
        self._loaded: tuple[View, Hashable, float] | None = None
        self._in_sight: Collection[SessionKey] = ()
        self._extras: set[Extra] = set()
        self._next_report = 0.0
        self.go_to("overview" if feed.origin.has_lab else "sessions")

    @property
    def view(self) -> View:
        return self.trail[-1]

    @property
    def frame(self) -> Frame | None:
        return self.paused or self.feed.frame

    def go_to(self, name: str) -> None:
        if name not in self._mains:
            self._mains[name] = MAIN_VIEWS[name].load()(self.context)
        self.main, self.trail = name, [self._mains[name]]

    def open(self, view: View, *, is_of_selection: bool = True) -> None:
        if is_of_selection:
            self.view.focus.move(0)  # What was opened is what the operator expects to come back to.
        others = [each for each in self.trail[1:] if each.title != view.title]
        self.trail = [self.trail[0], *others[-MAX_DEPTH:], view]

    def back(self) -> bool:
        deep = len(self.trail) > 1
        if deep:
            self.trail.pop()
        return deep

    def selected_text(self) -> str:
        """With no control character but tabs and line ends, since it may be pasted anywhere."""
        cells = self.view.selected_text().replace("\r\n", "\n").split("\t")
        return "\t".join(safe_text(cell, keep_lines=True) for cell in cells)

    def after_action(self) -> None:
        self._loaded, self.acted = None, True

    def bring_up_to_date(
        self, spawn: Callable[[Coroutine[Any, Any, None]], None], redraw: Callable[[], None]
    ) -> None:
        view, frame = self.view, self.frame
        if frame is None:
            return
        if (extras := {it for each in self.trail for it in each.extras}) != self._extras:
            self._extras = extras
            self.feed.origin.want(extras)
        if view.frame is not frame:
            view.show(frame)
        if self.is_live_lab and view not in self._loading:
            key = view.reload_key(frame.snapshot)
            if self._is_due(view, key):
                self._loaded = (view, key, time.monotonic())
                self._loading.add(view)
                spawn(self._load(view, redraw))

    def _is_due(self, view: View, key: Hashable) -> bool:
        if self._loaded is None or self._loaded[:2] != (view, key):
            return True
        if view.wants_more() and not view.problem:
            return True
        every = None if self.paused else view.reload_seconds
        return every is not None and time.monotonic() - self._loaded[2] >= every

    async def _load(self, view: View, redraw: Callable[[], None]) -> None:
        try:
            await view.load()
            view.problem = ""
        except (LabError, OSError) as error:
            view.problem = str(as_lab_error(error))
        finally:
            self._loading.discard(view)
        view.frame = None
        redraw()

    def report_sight(self) -> None:
        """Name the sessions on screen, so that only those are traced to their process.

        Each new one costs a read of the socket table, which grows with the sessions. So rows that
        drift into sight by themselves wait, the longer the more sessions there are.
        """
        if time.monotonic() < self._next_report or not self.frame:
            return
        if (in_sight := self.view.sessions_in_sight()) != self._in_sight:
            self._in_sight = in_sight
            self.feed.origin.focus(in_sight)
            wait = len(self.frame.snapshot.sessions) / SESSIONS_PER_SECOND_OF_WAIT
            self._next_report = time.monotonic() + wait

    def after_key(self) -> None:
        self._next_report = 0.0
