"""One run of a rule node: counts for each rule, the masked sample, and its artifacts."""

from collections.abc import Hashable
from operator import attrgetter

from msgspec.structs import asdict

from console.base.text import format_bytes, format_moment
from console.rules.ledger.records import Artifact, RuleRun
from console.rules.plans.tally import RuleCount, Violation
from console.rules.queries import read_rule_run
from console.watch.snapshot import RuleWork, Snapshot
from screens.lines import Cell, Span, state
from screens.panes.graphs import Graph, Graphs
from screens.panes.table import Column, Table, number
from screens.panes.text import Facts
from screens.views.frame import Frame
from screens.views.view import Subject, View, ViewContext


def outcome(run: RuleRun) -> Span:
    if run.abandoned:
        return "abandoned", "warning"
    word, tone = state(run.state)
    cause = f": {run.failure}" if run.failure and run.state == "failed" else ""
    return (word + cause).replace("_", " "), tone or "warning"


def memory_tone(work: RuleWork) -> str:
    share = work.rss / work.memory_limit if work.rss and work.memory_limit else 0
    return "bad" if share > 0.9 else "warning" if share > 0.7 else "good"


def memory_graph(frame: Frame, work: RuleWork, label: str) -> Graph:
    """The top of the graph is the limit."""
    reading = "unknown" if work.rss is None else format_bytes(work.rss)
    reading += f" of {format_bytes(work.memory_limit)}" if work.memory_limit else ""
    return Graph(
        label, reading, frame.series("rule", work.id), work.memory_limit, memory_tone(work)
    )


class RuleDetail(View):
    hints = ("back", "next_pane", "stop", "copy", "filter")

    def __init__(self, context: ViewContext, run_id: str, title: str) -> None:
        super().__init__(context)
        self.title, self._id = title, run_id
        self.about = Subject(suite="rules", rule_run=run_id)
        self._run: RuleRun | None = None
        rules: list[Column[RuleCount]] = [
            Column("Rule", attrgetter("name"), most=40),
            number("Checked", attrgetter("checked"), "{:,}".format),
            number("Failed", attrgetter("failed"), lambda n: (f"{n:,}", "bad" if n else "")),
            Column("On failure", attrgetter("on_fail")),
        ]
        sample: list[Column[Violation]] = [
            number("Row", attrgetter("row")),
            Column("Broke", lambda row: ", ".join(row.rules), most=40),
            Column(
                "Fields", lambda row: " ".join(f"{k}={v or 'NULL'}" for k, v in row.fields.items())
            ),
        ]
        artifacts: list[Column[Artifact]] = [
            Column("Kind", attrgetter("kind")),
            Column("State", lambda artifact: state(artifact.state)),
            number("Rows", attrgetter("rows"), "{:,}".format),
            number("Size", attrgetter("bytes"), format_bytes),
            Column("Expires", lambda artifact: format_moment(artifact.expires_ns), spare=1),
            Column("Reference", attrgetter("reference")),
        ]
        self._facts = Facts(title)
        self._graphs = Graphs("Memory", rows=4)
        self._rules = Table("Rules", rules, attrgetter("name"))
        self._artifacts = Table("Artifacts", artifacts, attrgetter("id"))
        self._sample = Table("Masked sample", sample, attrgetter("row"))
        self.panes = (self._facts, self._graphs, self._rules, self._artifacts, self._sample)

    def _work(self, snapshot: Snapshot) -> RuleWork | None:
        return next((work for work in snapshot.rule_work if work.id == self._id), None)

    def reload_key(self, snapshot: Snapshot) -> Hashable:
        work = self._work(snapshot)
        return work and work.phase

    async def load(self) -> None:
        self._run = await self.context.origin.call(read_rule_run.request(run=self._id))

    def update(self, frame: Frame) -> None:
        work, run = self._work(frame.snapshot), self._run
        if work:  # The graph stays after the worker has gone, to show how it ended.
            self._graphs.graphs = [memory_graph(frame, work, "RSS")]
        self._facts.tell([("Phase", work.phase if work else None), *(_facts(run) if run else ())])
        if run:
            self._rules.show(run.report.rules if run.report else ())
            self._artifacts.show(run.artifacts)
            self._sample.show(run.sample)


def _facts(run: RuleRun) -> list[tuple[str, Cell | None]]:
    counts = asdict(run.report.counts) if run.report and run.report.counts else {}
    limit = f" of {format_bytes(run.memory_limit)}" if run.memory_limit else ""
    return [
        ("State", outcome(run)),
        ("Why", (run.message or "", "bad")),
        ("Plan", f"{run.plan} version {run.plan_version}, attempt {run.attempt} of run {run.id}"),
        ("Started", f"{format_moment(run.started_ns)} on {run.host}, as {run.correlation}"),
        ("Peak RSS", format_bytes(run.peak_rss) + limit if run.peak_rss else None),
        ("Rows", ", ".join(f"{count:,} {name}" for name, count in counts.items())),
        *(("Finding", finding) for finding in (run.report.findings if run.report else ())),
    ]
