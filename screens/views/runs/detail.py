"""One run: its cases, its suite's live tables, its log and its bundle."""

from collections.abc import Hashable

from console.base.text import format_moment
from console.evidence.verdict import STORY_NAME
from console.runs.queries import read_run
from console.watch.snapshot import CaseStatus, RunStatus, Snapshot
from screens.lines import Span, between, state
from screens.panes.suite_table import SuiteTable
from screens.panes.text import Facts
from screens.views.frame import Frame
from screens.views.runs.case_page import CasePage
from screens.views.runs.cases import CaseTable
from screens.views.runs.files import FileTable, FileView
from screens.views.runs.logs import Log
from screens.views.runs.matrix import Matrix
from screens.views.view import Subject, View, ViewContext


def outcome(run: RunStatus) -> Span:
    if run.state == "ended" and not run.verdict:
        return "unverified", "faint"
    return state(run.verdict or run.state)


def subject_of(run: RunStatus) -> Subject:
    """A batch tool's bundle is not a run that labdeck knows by id."""
    return Subject(run=None if run.batch else run.id, bundle=run.bundle)


class LogView(View):
    title = "log"
    hints = ("back", "filter", "last", "copy", "save", "stop")
    reload_seconds = 0.9

    def __init__(self, context: ViewContext, subject: Subject) -> None:
        super().__init__(context)
        self.about = subject
        self._log = Log(context, subject.run)
        self._log.title = f"Log of {subject.run}"
        self.panes = (self._log,)

    async def load(self) -> None:
        await self._log.load()


class RunDetail(View):
    hints = ("back", "detail", "next_pane", "replay", "rerun", "stop", "log", "files", "report")

    def __init__(self, context: ViewContext, run: RunStatus) -> None:
        super().__init__(context)
        self.title = run.id
        self._run = run
        self._is_live = False
        self._facts = Facts(f"Run {run.id}" + f" “{run.name}”" * bool(run.name))
        self._cases = self._focus = CaseTable()
        self._matrix = Matrix()
        self._tables: dict[tuple[str, tuple[str, ...]], SuiteTable] = {}
        self._log = Log(context, subject_of(run).run)
        self._files = FileTable(context, subject_of(run))
        self._files_listed_at: Hashable = None
        self.panes = (self._facts,)

    def reload_key(self, snapshot: Snapshot) -> Hashable:
        return self._is_live, self._run.state, tuple(case.state for case in self._run.cases)

    def wants_more(self) -> bool:
        return self._files.pages.wants_more()

    async def load(self) -> None:
        if not self._is_live and (run := self.subject().run):
            self._run = await self.context.origin.call(read_run.request(run=run))
        await self._log.load()
        key = self.frame and self.reload_key(self.frame.snapshot)
        if key != self._files_listed_at or self.wants_more():
            self._files_listed_at = key
            await self._files.pages.load()

    def update(self, frame: Frame) -> None:
        now_ns = frame.snapshot.taken_ns
        live = next((run for run in frame.snapshot.runs if run.id == self._run.id), None)
        run = self._run = live or self._run
        self._is_live = live is not None
        self.reload_seconds = 0.9 if live else None
        time = between(run.started_ns, now_ns if live else run.finished_ns)
        word, tone = outcome(run) if live or run.state == "ended" else ("ended", "")
        self._facts.tell(
            [
                ("State", (word + f" ({run.phase})" * bool(run.phase), tone)),
                (
                    "Started",
                    f"{format_moment(run.started_ns)} by {run.owner}" + f", {time}" * bool(time),
                ),
                ("Bundle", run.bundle),
            ]
        )
        self._cases.update(run, now_ns)
        is_new = not self._matrix.focusable
        self._matrix.update(run)
        if is_new and self._matrix.focusable and self._focus is self._cases:
            self._focus = self._matrix
        self._tables = {
            (each.title, each.columns): self._tables.get((each.title, each.columns))
            or SuiteTable(each)
            for each in run.tables
        }
        for each in run.tables:
            self._tables[each.title, each.columns].update(each)
        self._files.show(self._files.pages.rows)
        self.panes = (self._facts, self._matrix, self._cases, *self._tables.values())
        self.panes = (*self.panes, self._log, self._files)

    def _case(self) -> CaseStatus | None:
        return self._matrix.case if self.focus is self._matrix else self._cases.selected

    def subject(self) -> Subject:
        case = self._case()
        return subject_of(self._run)._replace(case=case.name if case else None)

    def detail(self) -> View | None:
        if self.focus in (self._cases, self._matrix) and (case := self._case()):
            is_told = case.cell and case.cell.outcome and case.state in ("done", "failed")
            if is_told and self.focus is self._matrix:
                return FileView(self.context, self.subject(), f"{case.name}/{STORY_NAME}")
            return CasePage(self.context, self.subject(), case)
        return super().detail()
