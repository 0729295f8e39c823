"""The rules suite: each node of a flow is a case."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, to_builtins

from console.base.documents import convert
from console.base.errors import BadInput, LabError
from console.base.files import private_folder
from console.base.locks import sharing
from console.base.text import counted
from console.config import Settings
from console.evidence.verdict import Judgement
from console.lab.context import Lab
from console.rules.flows import Flow, find_flow, load_flow
from console.rules.ledger.records import RuleRun
from console.rules.settings import RulesConfig
from console.rules.tasks import Task, checked_correlation, new_correlation
from console.runs.case import CaseRun
from console.runs.plan import Plan, PlannedCase
from console.runs.run import Run
from console.runs.suite import Suite
from console.suites.rules.evidence import (
    FLOW_NAME,
    RESULT_NAME,
    FlowEvidence,
    judge_flow,
    node_evidence,
)

# `verify` and the start dialog load this module too, so what needs a driver is imported on use.
if TYPE_CHECKING:
    from console.rules.storage import Storage

TIDY_SECONDS = 5


class RulesOptions(Settings):
    flow: Annotated[
        str,
        Meta(
            description="A flow's file, or the NAME of NAME.flow.json in the rules folder.",
            extra={"positional": True},
        ),
    ]
    correlation: Annotated[
        str | None,
        Meta(description="Names this run of the flow; a node runs once under it. Default: new."),
    ] = None
    cases: Annotated[
        tuple[str, ...], Meta(description="Only these nodes, and those that they read.")
    ] = ()


class RulesSuite(Suite[RulesOptions]):
    summary = "Run a flow of published data rules."
    options_type = RulesOptions

    def __init__(self, options: RulesOptions) -> None:
        super().__init__(options)
        self._started: FlowEvidence | None = None
        self._storage: Storage | None = None
        self._held = AsyncExitStack()
        self._runs: dict[str, RuleRun] = {}
        self._executed: set[str] = set()

    async def plan(self, lab: Lab) -> Plan:
        from console.rules.nodes.execution import run_of
        from console.rules.publishing import pin_flow
        from console.rules.storage import open_storage

        config = RulesConfig(lab)
        flow = load_flow(find_flow(config, self.options.flow))
        correlation = checked_correlation(self.options.correlation or new_correlation())
        chosen = _with_ancestors(flow, self.options.cases)
        folders = {name: f"{number:02}-{name[:40]}" for number, name in enumerate(chosen, 1)}
        async with open_storage(lab) as storage:
            pinned = await pin_flow(storage, flow)
            await run_of(storage, pinned.task(config.scope, chosen[0], correlation))
        self._started = FlowEvidence(1, config.scope, correlation, pinned, folders)
        return Plan(tuple(PlannedCase(*case, lane=0) for case in folders.items()), max_slots=0)

    async def begin(self, run: Run) -> None:
        from console.rules.publishing import edited_since

        assert self._started
        run.memo["started"] = to_builtins(self._started)
        run.publish(FLOW_NAME, self._started)
        run.note(f"its correlation id is {self._started.correlation}")
        for plan in await edited_since(await self._opened(run), self._started.flow):
            run.note(f"{plan} has changed since it was published; this run uses what was published")

    async def drive(self, case: CaseRun) -> None:
        from console.rules.nodes.execution import Caller, execute_node

        assert self._started
        storage, node = await self._opened(case.run), self._started.flow.node(case.name)
        earlier = self._runs.get(node.input.node or "") if node else None
        limit = storage.settings.limits.memory_bytes
        caller = Caller(
            f"run {case.run.id}",
            on_claim=lambda _: self._claimed(case),
            on_worker=lambda pid: case.register(pid, "rule", case.name, memory_limit=limit),
        )
        case.detail("asking the ledger")
        reference = earlier.output.reference if earlier and earlier.output else None
        answer = await execute_node(storage, self._task(case.name), reference, caller)
        self._runs[case.name] = ended = answer.run
        case.passed = ended.state == "succeeded"
        if ended.output and ended.report:
            case.detail(f"{counted(ended.output.rows, 'row')} out. {ended.report.summary}")
        else:
            case.detail(ended.cause)
        for it in (it for it in ended.results if it.state == "ready"):
            flag = " --quarantine" if it.kind == "quarantine" else ""
            command = f"labdeck rules results {ended.id}{flag} --output FILE"
            case.run.log(f"{case.name}: {counted(it.rows, 'row')} of {it.kind}: {command}")

    def case_files(self, case: CaseRun, digests: Mapping[str, str]) -> Mapping[str, object]:
        executed = case.name in self._executed
        return {RESULT_NAME: node_evidence(self._runs.get(case.name), executed, case.outcome.error)}

    def goes_on_after(self, case: CaseRun) -> bool:
        return bool(case.passed)

    async def clean_up(self, run: Run) -> None:
        """Fetch what the ledger has on a node that was cut short."""
        from console.rules.ledger import runs
        from console.rules.nodes.reconcile import tidy
        from console.rules.nodes.recovery import disown

        if "started" not in run.memo:
            return
        self._started = convert(run.memo["started"], FlowEvidence, "the run's record")
        async with self._held:
            storage = await self._opened(run)
            for case in run.record.cases:
                cut_short = case.driven and not case.published
                if cut_short and (found := await runs.find(storage.ledger, self._task(case.name))):
                    if found.requested_by == f"run {run.id}":
                        self._executed.add(case.name)
                        found = await disown(storage, found)
                    self._runs[case.name] = found
            if run.ending == "finished":
                with suppress(LabError, TimeoutError):  # `rules reconcile` reports its troubles.
                    await asyncio.wait_for(tidy(storage), TIDY_SECONDS)

    @staticmethod
    def judge(bundle: Path) -> Judgement:
        return judge_flow(bundle)

    def _claimed(self, case: CaseRun) -> None:
        self._executed.add(case.name)
        case.detail("executing")

    def _task(self, node: str) -> Task:
        assert self._started
        return self._started.flow.task(self._started.scope, node, self._started.correlation)

    async def _opened(self, run: Run) -> "Storage":
        from console.rules.storage import open_storage

        if self._storage is None:
            config = RulesConfig(run.lab)
            private_folder(config.state)
            self._held.enter_context(sharing(config.flows_lock))  # The ledger is not stopped now.
            self._storage = await self._held.enter_async_context(open_storage(run.lab))
        return self._storage


def _with_ancestors(flow: Flow, names: tuple[str, ...]) -> list[str]:
    known = [node.id for node in flow.nodes]
    if unknown := [name for name in names if name not in known]:
        raise BadInput(f"{flow.name} has no node {unknown[0]!r}; it has {', '.join(known)}")
    wanted: set[str | None] = set(names or known)
    for node in reversed(flow.nodes):
        if node.id in wanted:
            wanted.add(node.input.node)
    return [name for name in known if name in wanted]
