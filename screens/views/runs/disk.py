"""One line on the lab's disks."""

import time

from console.base.text import format_bytes
from console.runs.housekeeping.disk import DiskUse, disk_use
from screens.lines import Cell, line
from screens.panes.text import Text
from screens.views.view import ViewContext

_FRESH_SECONDS = 60.0
_LOW_SHARE, _LOW_BYTES = 0.05, 1 << 30


class DiskLine(Text):
    def __init__(self, context: ViewContext) -> None:
        super().__init__(indent=5)
        self._context = context
        self._next_look = 0.0

    def expire(self) -> None:
        self._next_look = 0.0

    async def load(self) -> None:
        """Counting reads every file's size, so it is done seldom."""
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _FRESH_SECONDS
            use = await self._context.origin.call(disk_use.request())
            self.show([line(("Disk ", "bold"), *_cells(use))])


def _cells(use: DiskUse) -> list[Cell]:
    cells: list[Cell] = []
    for disk in use.disks:
        where = f" on {disk.mount}" if len(use.disks) > 1 else ""
        is_low = disk.free < max(_LOW_BYTES, _LOW_SHARE * disk.total)
        cells.append(
            (f"{format_bytes(disk.free)} free{where} · ", "bold warning" if is_low else "")
        )
    parts = (
        f"{name} {format_bytes(size.bytes)}{'' if size.whole else '+'}"
        for name, size in use.parts.items()
    )
    return [*cells, (" · ".join(parts), "faint")]
