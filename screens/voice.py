"""How work on one lab reaches the operator: notices, the bell, and lines of progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from console.lab.context import Progress
from screens.notices import Board, Job, Tone
from screens.window import Window


class Voice(NamedTuple):
    window: Window
    board: Board
    where: str
    """Goes before all that is said, where the console has several labs."""

    def tell(self, text: str, tone: Tone = "good", *, ring: bool = False) -> None:
        self.board.tell(self.where + text, tone)
        if ring:
            self.window.ring()

    @contextmanager
    def job(self, label: str) -> Iterator[Callable[[Progress], None]]:
        job = Job(self.where + label)

        def on_progress(progress: Progress) -> None:
            job.progress = progress
            self.window.redraw()

        self.board.jobs.append(job)
        self.window.redraw()
        try:
            yield on_progress
        finally:
            self.board.jobs.remove(job)
