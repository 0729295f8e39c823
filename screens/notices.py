"""What the console has to say: notices, and the progress of work under way."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from console.base.redaction import SECRETS
from console.lab.context import Progress

Tone = Literal["accent", "good", "warning", "bad"]

KEPT = 200
READING_SECONDS = 4
MAX_NOTICE_LENGTH = 20_000


@dataclass(frozen=True)
class Notice:
    text: str
    tone: Tone = "accent"
    at_ns: int = field(default_factory=time.time_ns)


@dataclass(eq=False)
class Job:
    label: str
    progress: Progress | None = None
    started: float = field(default_factory=time.monotonic)


class Board:
    """A notice stays up until a key is pressed, so that one who was away still finds it."""

    def __init__(self) -> None:
        self.all: deque[Notice] = deque(maxlen=KEPT)
        self.unread: deque[Notice] = deque(maxlen=3)
        self.jobs: list[Job] = []
        self.on_change: Callable[[], None] = lambda: None

    def tell(self, text: str, tone: Tone = "accent") -> None:
        notice = Notice(SECRETS.text(text)[:MAX_NOTICE_LENGTH], tone)
        self.all.append(notice)
        self.unread.append(notice)
        self.on_change()

    def mark_read(self) -> None:
        """Take down the notices that have been up for long enough to read."""
        while self.unread and time.time_ns() - self.unread[0].at_ns > READING_SECONDS * 1e9:
            self.unread.popleft()
