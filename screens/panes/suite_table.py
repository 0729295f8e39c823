"""A table that a suite fills as it runs, such as the scheduler's registry."""

from functools import partial
from operator import itemgetter

from console.watch.snapshot import LiveTable
from screens.lines import Cell, Line, line
from screens.panes.table import Column, Table

NumberedRow = tuple[int, tuple[str, ...]]


class SuiteTable(Table[NumberedRow]):
    """Columns that do not fit are told below the table, for the selected row."""

    def __init__(self, live: LiveTable) -> None:
        columns: list[Column[NumberedRow]] = [
            Column(title, partial(_cell, index), most=40, least=40, spare=index)
            for index, title in enumerate(live.columns or ("",))
        ]
        super().__init__(live.title, columns, itemgetter(0), empty="Empty.", note=self._the_rest)

    def update(self, live: LiveTable) -> None:
        self.show(list(enumerate(live.rows)))

    def _the_rest(self, row: NumberedRow) -> Line:
        cells: list[Cell] = []
        for column in self.dropped:
            cells += [(f"{column.title}: ", "faint"), f"{column.text(row)}  "]
        return line(*cells)


def _cell(index: int, row: NumberedRow) -> str:
    return row[1][index] if index < len(row[1]) else ""
