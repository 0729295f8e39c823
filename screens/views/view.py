"""What all views share. A view holds no widget and does no work while it is hidden."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

from console.watch.origins.origin import Origin
from console.watch.snapshot import SessionKey, Snapshot
from probes.records import Extra, Session
from screens.lines import Cell, Line
from screens.panes.pages import Pages
from screens.panes.pane import Pane, stack
from screens.panes.table import Row, Table
from screens.panes.text import Facts
from screens.views.frame import Frame


class ViewContext(NamedTuple):
    """Where a view's queries go, and the keys that it may name in a hint."""

    origin: Origin
    key: Callable[[str], str]
    """From a command's name."""


class Subject(NamedTuple):
    """What the selection stands for, and so what an action key applies to."""

    slot: str | None = None
    run: str | None = None
    bundle: str | None = None
    candidate: str | None = None
    suite: str | None = None
    rule_run: str | None = None
    case: str | None = None
    pid: int | None = None
    """A worker that has a JVM, or a session's client."""
    server: str | None = None
    session: Session | None = None


class ViewTable(Table[Row]):
    """A table whose selection stands for something, or opens a view."""

    def subject(self) -> Subject:
        return Subject()

    def opened(self, context: ViewContext) -> "View | None":
        return None

    def in_sight(self) -> Collection[SessionKey]:
        return ()


class View:
    title = ""
    hints: ClassVar[tuple[str, ...]] = ()
    """The commands to name in the footer, the most useful first."""
    extras: ClassVar[tuple[Extra, ...]] = ()
    """What is read from the servers only while this view is open."""
    reload_seconds: float | None = None
    """How often `load` runs again while the view is on screen."""
    about: Subject | None = None
    """What the whole view stands for. None leaves that to the selection."""
    panes: Sequence[Pane] = ()
    pages: Sequence[Pages[Any]] = ()

    def __init__(self, context: ViewContext) -> None:
        self.context = context
        self.frame: Frame | None = None
        self.problem = ""
        """Why `load` last failed."""
        self._focus: Pane | None = None

    def update(self, frame: Frame) -> None:
        """Fill the panes from a frame, and from whatever `load` has fetched."""

    def follow_selection(self, frame: Frame) -> None:
        """Fill the panes that depend on the selected row. It runs before each drawing."""

    async def load(self) -> None:
        """Fetch what snapshots leave out. `update` follows."""
        for pages in [each for each in self.pages if each.wants_more()] or self.pages:
            await pages.load()

    def reload_key(self, snapshot: Snapshot) -> Hashable:
        """`load` runs again when this changes."""
        return None

    def wants_more(self) -> bool:
        """Whether the selection has come to the end of the pages loaded so far."""
        return any(each.wants_more() for each in self.pages)

    def subject(self) -> Subject:
        return self.about or (
            self.focus.subject() if isinstance(self.focus, ViewTable) else Subject()
        )

    def detail(self) -> "View | None":
        """The view that opens on the selected row."""
        return self.focus.opened(self.context) if isinstance(self.focus, ViewTable) else None

    def sessions_in_sight(self) -> Collection[SessionKey]:
        return [key for it in self.panes if isinstance(it, ViewTable) for key in it.in_sight()]

    def selected_text(self) -> str:
        return self.focus.selected_text()

    @property
    def now_ns(self) -> int:
        """Ages count from the snapshot's moment, so that a replay shows the same ones."""
        return self.frame.snapshot.taken_ns if self.frame else 0

    @property
    def focus(self) -> Pane:
        if self._focus and self._focus.focusable:
            return self._focus
        return next((pane for pane in self.panes if pane.focusable), self._focus or self.panes[0])

    def hold_focus(self) -> Pane:
        """Keep the focus where it is now, whatever becomes of the other panes."""
        self._focus = self.focus
        return self._focus

    def move_focus(self, step: int) -> None:
        if panes := [pane for pane in self.panes if pane.focusable]:
            self._focus = panes[(panes.index(self.focus) + step) % len(panes)]

    def show(self, frame: Frame) -> None:
        self.frame = frame
        self.update(frame)

    def draw(self, width: int, height: int) -> list[Line]:
        if self.frame:
            self.follow_selection(self.frame)
        return stack(self.panes, self.focus, width, height)


class FactsView(View):
    """One row in full."""

    hints = ("back", "copy", "save")

    def __init__(
        self,
        context: ViewContext,
        title: str,
        facts: Iterable[tuple[str, Cell | None]],
        subject: Subject,
    ) -> None:
        super().__init__(context)
        self.title, self.about = title, subject
        pane = Facts(title)
        pane.tell(facts)
        self.panes = (pane,)
