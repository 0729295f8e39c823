"""One case: why it failed, its own log, its tests, its graphs and its files."""

from collections.abc import Hashable
from pathlib import Path

from console.base.text import format_bytes
from console.evidence.causes.records import SourceLines
from console.evidence.verdict import Test
from console.runs.inquest.queries import CaseCurves, CaseEvidence, read_case, read_curves
from console.runs.queries import read_run
from console.watch.snapshot import CaseStatus, RunStatus, Snapshot
from screens.lines import Line, between, line, state
from screens.panes.graphs import Graph, Graphs, percent
from screens.panes.table import Column, number
from screens.panes.text import Lines, Text
from screens.views.frame import Frame
from screens.views.runs.files import FileTable
from screens.views.runs.logs import FileTail, Log
from screens.views.view import Subject, View, ViewContext, ViewTable

_CAUSE_LINES = 13
_TEST_TONES = {"passed": "good", "failed": "bad", "skipped": "faint"}


class TestTable(ViewTable[tuple[int, Test]]):
    def __init__(self, subject: Subject) -> None:
        columns: list[Column[tuple[int, Test]]] = [
            Column("Outcome", lambda row: (row[1].outcome, _TEST_TONES[row[1].outcome])),
            Column("Test", lambda row: row[1].name, most=60),
            number("Time", lambda row: row[1].seconds, "{:.2f}s".format, spare=1),
            Column("Message", lambda row: row[1].headline),
        ]
        super().__init__("Tests", columns, lambda row: row[0])
        self._subject = subject

    def opened(self, context: ViewContext) -> View | None:
        return TestView(context, self._subject, self.selected[1]) if self.selected else None


class TestView(View):
    hints = ("back", "filter", "copy", "save")

    def __init__(self, context: ViewContext, subject: Subject, test: Test) -> None:
        super().__init__(context)
        self.title, self.about = test.name, subject
        text = Lines(f"{test.name}: {test.outcome}")
        said = [test.message] * (test.message not in test.trace) + [test.trace]
        text.append("\n\n".join(filter(None, said)) or "Its report says no more.")
        self.panes = (text,)


class CasePage(View):
    hints = ("back", "next_pane", "filter", "threads", "replay", "detail", "copy")

    def __init__(self, context: ViewContext, subject: Subject, case: CaseStatus) -> None:
        super().__init__(context)
        self.title, self._case = case.name, case
        self.about = self._subject = subject._replace(case=case.name)
        self._is_live = False
        self._evidence = CaseEvidence()
        self._cause = Text(f"Case {case.name}", indent=2)
        self._cause.essential, self._cause.least = True, _CAUSE_LINES
        self._tests = TestTable(self._subject)
        self._log: Log | FileTail = Log(context, subject.run, only=case.name)
        self._graphs = Graphs("Usage", rows=3)
        self._files: FileTable | None = None
        self.panes = (self._cause,)

    def reload_key(self, snapshot: Snapshot) -> Hashable:
        return self._is_live, self._case.state

    def wants_more(self) -> bool:
        return bool(self._files and self._files.pages.wants_more())

    async def load(self) -> None:
        call, run = self.context.origin.call, self._subject.run
        bundle = Path(self._subject.bundle or "")
        if run and not self._is_live:
            self._follow(await call(read_run.request(run=run)))
        if not self._files and self._case.state != "running":
            self._take(await call(read_case.request(bundle=bundle, case=self._case, run=run)))
        await self._log.load()
        if self._files:
            await self._files.pages.load()
        if self._case.started_ns:
            curves = await call(read_curves.request(bundle=bundle, case=self._case, run=run))
            self._graphs.graphs = _graphs(curves)

    def _follow(self, run: RunStatus) -> None:
        self._case = next((it for it in run.cases if it.name == self._case.name), self._case)

    def _take(self, evidence: CaseEvidence) -> None:
        self._evidence = evidence
        self._tests.show(list(enumerate(evidence.tests)))
        if evidence.folder:
            self._files = FileTable(self.context, self._subject, evidence.folder)
        if evidence.log:
            self._log = FileTail(self.context, self._subject, f"{evidence.folder}/{evidence.log}")
        self._focus = self._log

    def update(self, frame: Frame) -> None:
        live = next((it for it in frame.snapshot.runs if it.id == self._subject.run), None)
        self._is_live = live is not None
        if live:
            self._follow(live)
        case = self._case
        self.reload_seconds = 1.9 if live and not self._files else None
        end_ns = case.finished_ns or frame.snapshot.taken_ns
        self._graphs.whole_seconds = (end_ns - (case.started_ns or end_ns)) / 1e9
        self._cause.show(self._cause_lines(frame.snapshot, end_ns))
        self.panes = (self._cause, self._tests, self._log, self._graphs)
        if self._files:
            self._files.show(self._files.pages.rows)
            self.panes = (*self.panes, self._files)

    def _cause_lines(self, snapshot: Snapshot, end_ns: int) -> list[Line]:
        case, cause = self._case, self._evidence.cause
        facts = f" on slot {case.slot}" * bool(case.slot)
        facts += f", {between(case.started_ns, end_ns)}" * bool(case.started_ns)
        detail = "" if case.cause and not self._evidence.tests else case.detail
        lines = [line(state(case.word), facts, (f"; {detail}" * bool(detail), "faint"))]
        if case.cause:
            lines.append(line((case.cause, "bold bad")))
        own = (self._subject.run, case.name)
        lines += [
            line((it.message, "warning")) for it in snapshot.diagnoses if (it.run, it.case) == own
        ]
        return lines + (_source_lines(cause.source) if cause and cause.source else [])


def _source_lines(source: SourceLines) -> list[Line]:
    return [
        line((source.path, "accent")),
        *(
            line(
                (f"> {at:>4} {text}", "bold")
                if at == source.marked
                else (f"  {at:>4} {text}", "faint")
            )
            for at, text in source.numbered()
        ),
        *(line(("from ", "faint"), (it.place, "accent"), f"  {it.text}") for it in source.callers),
    ]


def _graphs(curves: CaseCurves) -> list[Graph]:
    kinds = (
        ("heap", "Heap", curves.heap_max, format_bytes),
        ("sessions", "Sessions", None, "{:.0f}".format),
        ("cpu", "CPU", 1, percent),
        ("rss", "RSS", None, format_bytes),
        ("gc", "In GC", 1, percent),
    )
    graphs = []
    for name, label, ceiling, words in kinds:
        values = curves.series.get(name, [])
        if known := [it for it in values if it is not None]:
            graphs.append(Graph(label, f"peak {words(max(known))}", values, ceiling, scale=words))
    return graphs
