"""What the console has to say: notices, and the progress of work under way."""

import time
from collections import deque
from collections.abc import Callable, Container, Hashable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from console.base.redaction import SECRETS
from console.lab.context import Progress
from screens.shell.window import Window

Tone = Literal["accent", "good", "warning", "bad"]

KEPT = 200
READING_SECONDS = 4
MAX_NOTICE_LENGTH = 20_000


@dataclass(frozen=True)
class Notice:
    text: str
    tone: Tone = "accent"
    at_ns: int = field(default_factory=time.time_ns)
    about: Hashable = None
    """The key of the diagnosis that it tells of."""


@dataclass(eq=False)
class Activity:
    label: str
    progress: Progress | None = None
    started: float = field(default_factory=time.monotonic)


class Notices:
    """A notice stays up until a key is pressed, so that one who was away still finds it."""

    def __init__(self) -> None:
        self.all: deque[Notice] = deque(maxlen=KEPT)
        self.unread: deque[Notice] = deque(maxlen=3)
        self.activities: list[Activity] = []
        self.on_change: Callable[[], None] = lambda: None

    def tell(self, text: str, tone: Tone = "accent", about: Hashable = None) -> None:
        notice = Notice(SECRETS.text(text)[:MAX_NOTICE_LENGTH], tone, about=about)
        self.all.append(notice)
        self.unread.append(notice)
        self.on_change()

    def apart_from(self, diagnoses: Container[Hashable]) -> "Notices":
        """For drawing: what a view says already is not said again below it."""
        others = copy(self)
        others.unread = deque(it for it in self.unread if it.about not in diagnoses)
        return others

    def mark_read(self) -> None:
        """Take down the notices that have been up for long enough to read."""
        while self.unread and time.time_ns() - self.unread[0].at_ns > READING_SECONDS * 1e9:
            self.unread.popleft()


class Notifier(NamedTuple):
    window: Window
    notices: Notices
    where: str
    """Goes before all that is said, where the console has several labs."""

    def tell(
        self, text: str, tone: Tone = "good", *, ring: bool = False, about: Hashable = None
    ) -> None:
        self.notices.tell(self.where + text, tone, about)
        if ring:
            self.window.ring()

    @contextmanager
    def activity(self, label: str) -> Iterator[Callable[[Progress], None]]:
        activity = Activity(self.where + label)

        def on_progress(progress: Progress) -> None:
            activity.progress = progress
            self.window.redraw()

        self.notices.activities.append(activity)
        self.window.redraw()
        try:
            yield on_progress
        finally:
            self.notices.activities.remove(activity)
