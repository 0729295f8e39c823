"""A flow as Kestra's YAML: one HTTP task for each node."""

import math
import re
from typing import Any

import yaml

from console.base.errors import BadInput
from console.lab.actions.registry import query
from console.lab.context import Lab
from console.rules.flows import Flow, Node, find_flow, load_flow
from console.rules.settings import URL_RULE, RulesConfig, is_http_url
from console.rules.tasks import digest_of
from probes.records import Record


class Exported(Record):
    yaml: str


@query
async def export_kestra(lab: Lab, *, flow: str, url: str) -> Exported:
    config = RulesConfig(lab)
    given = load_flow(find_flow(config, flow))
    if not is_http_url(url):
        raise BadInput(f"--url {URL_RULE}")
    settings = config.settings
    patience = settings.attempt_seconds + settings.lease_seconds
    tokens = [
        {"id": token_input(given, node.id), "type": "SECRET", "description": f"For {node.id}"}
        for node in given.nodes
    ]
    document = {
        "id": _identifier(given.name),
        "namespace": ".".join(_identifier(name) for name in config.scope),
        "description": f"The labdeck flow {given.name}. `labdeck rules token` mints its inputs.",
        "inputs": [{"id": "service_url", "type": "STRING", "defaults": url.rstrip("/")}, *tokens],
        "tasks": [_task(given, node, math.ceil(patience)) for node in given.nodes],
    }
    return Exported(yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=200))


def token_input(flow: Flow, node_id: str) -> str:
    return f"token_{_label(flow, node_id)}"


def _task(flow: Flow, node: Node, patience_seconds: int) -> dict[str, Any]:
    body = "{}"
    if node.input.node:
        answer = f"fromJson(outputs['node_{_label(flow, node.input.node)}'].body)"
        body = '{"artifact": {{ ' + answer + ".artifact | toJson }} }"
    return {
        "id": f"node_{_label(flow, node.id)}",
        "type": "io.kestra.plugin.core.http.Request",
        "description": f"Node {node.id}, plan {node.plan}",
        "uri": "{{ inputs.service_url }}/v1/runs",
        "method": "POST",
        "contentType": "application/json",
        "headers": {"Authorization": "Bearer {{ inputs['" + token_input(flow, node.id) + "'] }}"},
        "body": body,
        "options": {"timeout": {"readIdleTimeout": f"PT{patience_seconds}S"}},
        # Asking again never executes twice, and outlasts a busy or dying service.
        "retry": {
            "type": "exponential",
            "interval": "PT2S",
            "maxInterval": "PT1M",
            "maxAttempts": 15,
        },
    }


def _label(flow: Flow, node_id: str) -> str:
    """Unique by the node's place. Only letters, digits and `_` ever reach an expression."""
    place = [node.id for node in flow.nodes].index(node_id) + 1
    return "_".join([str(place), *re.findall("[a-z0-9]+", node_id.lower())])[:48]


def _identifier(name: str) -> str:
    """Names that Kestra would not take get a digest, so that two never become one."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name):
        return name
    return "-".join([*re.findall("[a-z0-9]+", name.lower()[:48]), digest_of(name)[:8]])
