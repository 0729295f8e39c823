"""The files that a flow leaves in its bundle, and the verdict that they give."""

from pathlib import Path
from typing import Literal

from msgspec.structs import astuple, replace

from console.base.documents import read_json
from console.evidence.contents import inside
from console.evidence.verdict import CaseVerdict, Judgement, Verdict
from console.rules.flows import PinnedFlow, PinnedNode
from console.rules.ledger.records import PASSING_FAILURES, RuleRun, binding_hash
from console.rules.plans.tally import masked
from console.rules.tasks import digest_of
from probes.records import Record

FLOW_NAME, RESULT_NAME = "flow.json", "result.json"


class FlowEvidence(Record):
    version: Literal[1]
    scope: tuple[str, str]
    correlation: str
    flow: PinnedFlow
    folders: dict[str, str]
    """Of each node that was to run."""


class NodeEvidence(Record):
    version: Literal[1]
    executed: bool
    """False if the ledger already had this result."""
    run: RuleRun | None
    error: str | None


def node_evidence(run: RuleRun | None, executed: bool, error: str | None) -> NodeEvidence:
    return NodeEvidence(1, executed, run and replace(run, sample=masked(run.sample)), error)


def judge_flow(bundle: Path) -> Judgement:
    started = read_json(bundle / FLOW_NAME, FlowEvidence)
    outputs: dict[str | None, str] = {}
    cases = []
    for node in started.flow.nodes:
        if node.id not in started.folders:
            continue
        path = inside(bundle, f"{started.folders[node.id]}/{RESULT_NAME}")
        found = read_json(path, NodeEvidence) if path.exists() else node_evidence(None, False, None)
        if (run := found.run) is None:
            cause = found.error or "it left no result"
            cases.append(CaseVerdict(node.id, "evidence_incomplete", (cause,)))
            continue
        verdict, findings = _judged(run, _contradiction(started, node, run, outputs))
        if not found.executed and run.final:
            findings = ("not executed again: the ledger had its result", *findings)
        seconds = run.finished_ns and (run.finished_ns - run.started_ns) / 1e9
        cases.append(CaseVerdict(node.id, verdict, findings, seconds))
        if run.output:
            outputs[node.id] = run.output.reference
    return Judgement(tuple(cases))


def _judged(run: RuleRun, contradiction: str | None) -> tuple[Verdict, tuple[str, ...]]:
    if contradiction:
        return "fail", (contradiction,)
    remarks = tuple(it for it in run.report.findings if it != run.message) if run.report else ()
    if run.state == "succeeded":
        return "pass", remarks
    is_judged = run.state == "failed" and run.failure not in (*PASSING_FAILURES, "login")
    return "fail" if is_judged else "evidence_incomplete", (
        run.cause if is_judged else run.ending,
        *remarks,
    )


def _contradiction(
    started: FlowEvidence, node: PinnedNode, run: RuleRun, outputs: dict[str | None, str]
) -> str | None:
    task = started.flow.task(started.scope, node.id, started.correlation)
    if run.binding_hash != binding_hash(task, node.plan_digest, outputs.get(node.input.node)):
        return "its run is bound to another flow, plan, correlation id or input"
    if run.state != "running" and run.evidence_digest != digest_of(*run.evidence):
        return "its result does not have the digest that the ledger recorded"
    if run.state != "succeeded":
        return None
    counts = run.report.counts if run.report else None
    if counts is None or run.output is None:
        return "it is said to have succeeded, with no counts or no output"
    set_aside = sum(it.rows for it in run.results if it.kind == "quarantine")
    if counts.input != sum(astuple(counts)[1:]) or counts.quarantined != set_aside:
        return "its counts do not account for every input row"
    return None
