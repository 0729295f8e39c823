"""What `compare` found."""

from console.suites.faults.comparing.results import Comparison
from screens.lines import line
from screens.panes.text import Lines
from screens.views.view import Subject, View, ViewContext


class TableComparisonView(View):
    hints = ("back", "compare_tables", "filter", "copy", "save")

    def __init__(self, context: ViewContext, slot: str, found: Comparison) -> None:
        super().__init__(context)
        self.title, self.about = f"compare {slot}", Subject(slot)
        summary, *sample = found.lines()
        text = Lines("Comparison")
        text.show([line((summary, "good" if found.equal else "bold bad")), *map(line, sample)])
        self.panes = (text,)
