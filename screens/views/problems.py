"""The pane of things that could not be read. It shows wherever a list might be taken as whole."""

from collections.abc import Iterable

from console.watch.snapshot import Gap
from screens.lines import line
from screens.widgets.text import Text


class Problems(Text):
    """It goes last in a view, so that a gap which comes and goes moves nothing else."""

    essential = True

    def __init__(self) -> None:
        super().__init__("Unknown", indent=2)

    def tell(self, gaps: Iterable[Gap]) -> None:
        self.show([line((f"{gap.source}: ", "bold warning"), gap.reason) for gap in gaps])
