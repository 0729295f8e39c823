"""The sentences that say what is stuck, for the top of a view."""

from collections.abc import Iterable

from console.watch.snapshot import Diagnosis
from screens.lines import line
from screens.panes.text import Text

_WARNINGS = ("connection_leak", "lingering_dump", "server_restarted", "deadlock", "gc_thrash")


class Diagnoses(Text):
    essential = True
    least = 9

    def __init__(self) -> None:
        super().__init__("Why", indent=2)
        self.told: tuple[Diagnosis, ...] = ()
        self.hint = ""

    def aside(self) -> str:
        return self.hint

    def tell(self, diagnoses: Iterable[Diagnosis], *, says_where: bool = True) -> None:
        self.told = tuple(diagnoses)
        self.show(
            [
                line(
                    ("! ", "bold warning") if it.kind in _WARNINGS else ("✗ ", "bold bad"),
                    (f"{it.server}: " if it.server and says_where else "", "bold"),
                    it.message,
                )
                for it in self.told
            ]
        )
