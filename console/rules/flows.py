"""Flows: plans chained into nodes with one main input each."""

import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from console.base.documents import convert, parse_json, read_text
from console.base.errors import BadInput
from console.rules.plans.format import Closed
from console.rules.settings import RulesConfig
from console.rules.tasks import Task, digest_of
from probes.records import Record

FLOW_SUFFIX = ".flow.json"
MAX_FLOW_BYTES = 1 << 20
MAX_NODES = 200
FAN_IN = "fan-in is refused: a node has one main input, a dataset or an earlier node"
Output = Literal["file", "table"]
Name = Annotated[str, Meta(min_length=1, max_length=100)]


class NodeInput(Closed):
    dataset: Name | None = None
    node: Name | None = None


class Node(Closed):
    id: Name
    plan: Name
    input: NodeInput
    output: Output = "file"


class Flow(Closed):
    version: Literal[1]
    name: Name
    nodes: Annotated[tuple[Node, ...], Meta(min_length=1, max_length=MAX_NODES)]


class PinnedNode(Record):
    id: str
    plan: str
    plan_version: int
    plan_digest: str
    input: NodeInput
    output: Output
    source_digest: str | None
    """Of the binding of the dataset that it reads."""


class PinnedFlow(Record):
    """A flow with each plan fixed at a published version."""

    name: str
    nodes: tuple[PinnedNode, ...]

    @property
    def version(self) -> str:
        return digest_of(self)

    def node(self, node_id: str) -> PinnedNode | None:
        return next((node for node in self.nodes if node.id == node_id), None)

    def task(self, scope: tuple[str, str], node_id: str, correlation: str) -> Task:
        return Task(*scope, self.name, self.version, node_id, correlation)


def flow_files(config: RulesConfig) -> list[Path]:
    return sorted(config.folder.glob(f"[!.]*{FLOW_SUFFIX}"))


def find_flow(config: RulesConfig, given: str) -> Path:
    """A path to a flow, or the NAME of a NAME.flow.json in the rules folder."""
    known = {path.name.removesuffix(FLOW_SUFFIX): path for path in flow_files(config)}
    if given in known:
        return known[given]
    if "\0" not in given:
        for path in (Path(given).absolute(), config.folder / given):
            if path.is_file():
                return path
    choices = ", ".join(known) or f"no NAME{FLOW_SUFFIX}"
    raise BadInput(f"no flow {given!r}: it is not a file, and {config.folder} has {choices}")


def load_flow(path: Path) -> Flow:
    document = parse_json(read_text(path, MAX_FLOW_BYTES), str(path))
    nodes = document.get("nodes") if isinstance(document, dict) else None
    for number, node in enumerate(nodes if isinstance(nodes, list) else (), 1):
        if _has_several_inputs(node):
            raise BadInput(f"{path}: node {number} ({node.get('id')}): {FAN_IN}")
    flow = convert(document, Flow, str(path))
    if fault := _misspelling(flow.name):
        raise BadInput(f"{path}: name: {fault}")
    earlier: list[str] = []
    for number, node in enumerate(flow.nodes, 1):
        if fault := _fault_of(node, earlier):
            raise BadInput(f"{path}: node {number} ({node.id}): {fault}")
        earlier.append(node.id)
    return flow


def _has_several_inputs(node: Any) -> bool:
    if not isinstance(node, dict):
        return False
    given = node.get("input", node.get("inputs"))
    if isinstance(given, dict):
        given = [
            name
            for key, value in given.items()
            if key.rstrip("s") in ("dataset", "node") and value is not None
            for name in (value if isinstance(value, list) else [value])
        ]
    return isinstance(given, list) and len(given) > 1


def _fault_of(node: Node, earlier: list[str]) -> str | None:
    for name in filter(None, (node.id, node.plan, node.input.dataset, node.input.node)):
        if fault := _misspelling(name):
            return fault
    if node.id in earlier:
        return "an earlier node has the same id"
    if node.input.dataset is None and node.input.node is None:
        return "its input names neither a dataset nor a node"
    if node.input.node is not None and node.input.node not in earlier:
        return f"its input {node.input.node!r} is not an earlier node"
    return None


def _misspelling(name: str) -> str | None:
    """Names reach folder names and Kestra's templates, so they hold no other punctuation."""
    for place, character in enumerate(name):
        allowed = "_" if place in (0, len(name) - 1) else "_-. "
        if unicodedata.category(character)[0] not in "LMN" and character not in allowed:
            rule = "use letters, digits and _, with spaces, dots or hyphens between them"
            return f"{name!r} may not have {character!r} there; {rule}"
    return None
