"""The one way to execute a node. The suite and the service both call `execute_node`."""

import asyncio
import math
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from console.base.errors import BadInput, LabError, Refused, as_lab_error
from console.base.text import format_duration
from console.base.waiting import Tries, stopped
from console.rules.flows import PinnedNode
from console.rules.ledger import registry, runs
from console.rules.ledger.artifacts import DifferentResult
from console.rules.ledger.database import LedgerTrouble
from console.rules.ledger.records import Artifact, RuleRun, binding_hash
from console.rules.nodes.attempt import Attempt, Failed, LeaseLost
from console.rules.nodes.backends import OnWorker, produce
from console.rules.nodes.recovery import recover
from console.rules.plans.compiled import CompiledPlan
from console.rules.publishing import plan_of
from console.rules.storage import Storage
from console.rules.stores.base import StoreTrouble
from console.rules.tasks import Task

FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 0.1, 1.0


class ForeignInput(Refused):
    """The reference is not the one that this node's predecessor was issued."""


@dataclass(frozen=True)
class Caller:
    """What differs between those who ask for a node."""

    name: str
    admit: Callable[[], AbstractContextManager[object]] = nullcontext
    """Entered for as long as an attempt lasts. It raises to keep one from starting."""
    on_claim: Callable[[RuleRun], None] | None = None
    on_worker: OnWorker | None = None
    patience_seconds: float = math.inf
    """How long to wait for an attempt that is somebody else's."""
    hands_over: bool = False
    """Whether being interrupted leaves the run to another caller. Otherwise it cancels it."""


@dataclass(frozen=True)
class Answer:
    run: RuleRun
    executed: bool
    """False if the work was done by an earlier or concurrent call."""


async def execute_node(
    storage: Storage, task: Task, reference: str | None, caller: Caller
) -> Answer:
    """The task's run: the stored one if it is final, else as an attempt leaves it."""
    node = await _node_of(storage, task)
    tries, attempted = Tries(caller.patience_seconds, every=FIRST_POLL_SECONDS), False
    async for _ in tries:
        while True:
            run = await run_of(storage, task)
            if run and run.binding_hash != binding_hash(task, node.plan_digest, reference):
                raise ForeignInput(f"node {task.node} has a run under this id, with another input")
            # After its own attempt, a caller still waits for one that somebody else began at once.
            if run and (run.final or (attempted and run.state != "running")):
                return Answer(run, executed=attempted)
            if run and (run.abandoned or run.state == "commit_unknown"):
                await recover(storage, run)
            elif run and run.state == "running":
                break
            else:
                attempted = await _attempted(storage, task, node, reference, caller)
        tries.every = min(tries.every * 1.5, LAST_POLL_SECONDS)
    assert run is not None
    return Answer(run, executed=attempted)


async def _node_of(storage: Storage, task: Task) -> PinnedNode:
    flow = await registry.flow_at(storage.ledger, storage.config.scope, task.flow_version)
    node = flow.node(task.node) if flow and flow.name == task.flow else None
    if node is None:
        raise Refused(f"this ledger has no node {task.node!r} in that version of {task.flow!r}")
    return node


async def run_of(storage: Storage, task: Task) -> RuleRun | None:
    """The task's run, if any. Refuses a correlation id that another version of the flow used."""
    run = await runs.find(storage.ledger, task)
    if run and run.flow_version != task.flow_version:
        raise Refused(
            f"the correlation id {task.correlation} was used with another version of the flow "
            f"{task.flow}, its plans or its datasets; use a new one"
        )
    return run


async def _source_of(
    storage: Storage, task: Task, node: PinnedNode, reference: str | None
) -> Artifact | None:
    """The artifact that a reference stands for, if it is this node's to read."""
    if node.input.node is None:
        if reference is not None:
            raise ForeignInput(f"node {node.id} reads a dataset, and takes no artifact")
        return None
    if reference is None:
        raise BadInput(f"node {node.id} needs the artifact of node {node.input.node}")
    earlier = await runs.find(storage.ledger, replace(task, node=node.input.node))
    output = earlier.output if earlier and earlier.flow_version == task.flow_version else None
    if output is None or output.reference != reference:
        raise ForeignInput(
            f"that is not the artifact of node {node.input.node} under {task.correlation}"
        )
    if output.state != "ready":
        fate = "has expired" if output.state == "expired" else "was lost"
        raise Refused(f"the artifact of node {node.input.node} {fate}; use a new correlation id")
    return output


async def _attempted(
    storage: Storage, task: Task, node: PinnedNode, reference: str | None, caller: Caller
) -> bool:
    """False if the attempt was, or became, somebody else's."""
    with caller.admit():
        source = await _source_of(storage, task, node, reference)
        plan = await plan_of(storage, node)
        lease = storage.settings.lease_seconds
        run = await runs.claim(storage.ledger, task, node, reference, caller.name, lease)
        if run and caller.on_claim:
            caller.on_claim(run)
        return run is not None and await _carry_out(
            Attempt(storage, run), node, plan, source, caller
        )


async def _carry_out(
    attempt: Attempt, node: PinnedNode, plan: CompiledPlan, source: Artifact | None, caller: Caller
) -> bool:
    work = asyncio.create_task(produce(attempt, node, plan, source, caller.on_worker))
    lease = asyncio.create_task(attempt.keep_lease())
    # Heartbeats would otherwise keep a run alive for as long as its store stays silent.
    limit = attempt.storage.settings.attempt_seconds
    try:
        await asyncio.wait([work, lease], timeout=limit, return_when=asyncio.FIRST_COMPLETED)
    except asyncio.CancelledError:
        await stopped(work, lease)
        with suppress(LedgerTrouble):  # Then its lease runs out.
            if caller.hands_over:
                await attempt.give_up("abandoned", "its service shut down")
            else:
                await attempt.cancel()
        raise
    await stopped(work, lease)
    if work.cancelled() and lease.cancelled():
        cause = f"it was still {attempt.vitals.phase} after {format_duration(limit)}"
        return await attempt.give_up("store", cause)
    if work.cancelled():
        return lease.result() == "cancel" and await attempt.cancel()
    return await _conclude(attempt, work.exception())


async def _conclude(attempt: Attempt, error: BaseException | None) -> bool:
    match error:
        case None:
            return await attempt.end("succeeded")
        case LeaseLost():
            return False
        case Failed():
            return await attempt.end("failed", error.failure, str(error))
        case DifferentResult():
            return await attempt.end("failed", "conflict", str(error))
        case StoreTrouble() | LedgerTrouble() | OSError():
            return await attempt.give_up("store", str(as_lab_error(error)))
        case LabError():
            return await attempt.end("failed", "input", str(error))
    # Its text could quote a cell, so it goes no further, not even into a log.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
    return await attempt.end("failed", "crash", f"labdeck failed with {cause}")
