"""Publishing plans, and pinning a flow to what is published."""

from contextlib import suppress
from pathlib import Path

from console.base.documents import read_text
from console.base.errors import BadInput, LabError, Refused
from console.lab.actions.registry import action
from console.lab.context import Lab
from console.rules import bindings
from console.rules.engine.examples import examples_path, run_examples
from console.rules.flows import FAN_IN, FLOW_SUFFIX, Flow, Node, PinnedFlow, PinnedNode
from console.rules.ledger import registry
from console.rules.ledger.registry import PublishedPlan
from console.rules.plans.compiled import MAX_PLAN_BYTES, CompiledPlan, load_plan, parse_plan
from console.rules.settings import RulesConfig
from console.rules.sources.matching import check_feeds
from console.rules.storage import Storage, open_storage
from probes.records import Record


class Publication(Record):
    plan: str
    version: int
    digest: str
    examples: int
    new: bool
    """False if the latest version was already this plan with these bindings."""


@action
async def publish_plans(lab: Lab, *, paths: list[Path]) -> list[Publication]:
    """Compile each plan and run its examples. Only if all of them pass is any published."""
    config = RulesConfig(lab)
    texts = {path: read_text(path, MAX_PLAN_BYTES) for path in _plan_files(config, paths)}
    plans = {path: parse_plan(text, str(path)) for path, text in texts.items()}
    digests = {path: bindings.plan_digest(config, plan) for path, plan in plans.items()}
    names = [plan.plan.name for plan in plans.values()]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise BadInput(f"two of these plans are named {repeated!r}")
    async with open_storage(lab) as storage:
        tested = []
        for done, (path, plan) in enumerate(plans.items()):
            name = plan.plan.name
            lab.progress(f"Running the examples of {name}", done, len(plans))
            draft = await registry.record_compiled(
                storage.ledger, config.scope, name, digests[path], texts[path]
            )
            examples = await run_examples(plan, examples_path(path), limits=config.settings.limits)
            if examples.failures:
                heading = f"{examples_path(path)}: nothing was published"
                raise LabError("\n  ".join([heading, *examples.failures]))
            await registry.record_tested(storage.ledger, draft, examples.sha256, examples.cases)
            tested.append((name, draft, examples.cases))
        publications = []
        for name, draft, cases in tested:
            it, new = await registry.publish(storage.ledger, config.scope, name, draft, lab.owner)
            publications.append(Publication(name, it.version, it.digest, cases, new))
        return publications


def _plan_files(config: RulesConfig, paths: list[Path]) -> list[Path]:
    """Those given, else the rules folder's, without the examples and flows that `*.json` brings."""
    given = paths or sorted(config.folder.glob("[!.]*.json"))
    plans = [path for path in given if not path.name.endswith((".examples.json", FLOW_SUFFIX))]
    if not plans:
        where = "among these files" if paths else f"in {config.folder}"
        raise BadInput(f"there is no plan {where}; examples and flows are not published")
    return plans


async def pin_flow(storage: Storage, flow: Flow) -> PinnedFlow:
    """Check a flow against the latest published plans, and record that version of it."""
    plans: dict[str, CompiledPlan] = {}
    nodes = []
    for node in flow.nodes:
        try:
            published = await registry.latest_plan(storage.ledger, storage.config.scope, node.plan)
            if published is None:
                raise Refused(
                    f"the plan {node.plan!r} is not published; use `labdeck rules publish`"
                )
            plans[node.id] = _compiled(storage.config, published)
            nodes.append(_pinned(storage, node, published, plans))
        except (BadInput, Refused) as error:
            raise type(error)(f"flow {flow.name}, node {node.id}: {error}") from error
    pinned = PinnedFlow(flow.name, tuple(nodes))
    await registry.record_flow(storage.ledger, storage.config.scope, pinned)
    return pinned


async def plan_of(storage: Storage, node: PinnedNode) -> CompiledPlan:
    """A node's plan, once this config is seen to bind it as it was bound when pinned."""
    published = await registry.plan_at(
        storage.ledger, storage.config.scope, node.plan, node.plan_version
    )
    name = node.input.dataset
    if name and bindings.binding_digest(storage.config, name) != node.source_digest:
        raise Refused(f"the dataset {name!r} is bound otherwise here than where the flow began")
    return _compiled(storage.config, published)


async def edited_since(storage: Storage, flow: PinnedFlow) -> list[Path]:
    """The flow's plans that have a file NAME.json in the rules folder which says something else."""
    edited = []
    for node in {node.plan: node for node in flow.nodes}.values():
        path = storage.config.folder / f"{node.plan}.json"
        with suppress(BadInput):
            if load_plan(path).digest != (await plan_of(storage, node)).digest:
                edited.append(path)
    return edited


def _compiled(config: RulesConfig, published: PublishedPlan) -> CompiledPlan:
    which = f"version {published.version} of the plan {published.name!r}"
    plan = parse_plan(published.document, which)
    if bindings.plan_digest(config, plan) != published.digest:
        raise Refused(
            f"{which} was published with other datasets or another mask key than this config "
            "has; publish it again"
        )
    return plan


def _pinned(
    storage: Storage, node: Node, published: PublishedPlan, plans: dict[str, CompiledPlan]
) -> PinnedNode:
    plan, source_digest = plans[node.id], None
    if node.output == "table" and storage.staging is None:
        raise BadInput(f"its output is a table, and {storage.config.path} has no [rules.staging]")
    if plan.plan.input.dataset in plan.lookups and node.input.dataset != plan.plan.input.dataset:
        raise BadInput(f"its plan also looks up its own input, by name; {FAN_IN}")
    if node.input.dataset:
        source_digest = bindings.binding_digest(storage.config, node.input.dataset)
    elif node.input.node:
        check_feeds(plans[node.input.node].output, plan.plan.input.columns)
    version, digest = published.version, published.digest
    return PinnedNode(node.id, node.plan, version, digest, node.input, node.output, source_digest)
