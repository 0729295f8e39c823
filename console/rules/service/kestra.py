"""A flow as Kestra's YAML: one request for the execution's tokens, then one for each node."""

import re
from collections.abc import Sequence
from typing import Any

import yaml

from console.base.errors import BadInput
from console.lab.actions.registry import query
from console.lab.context import Lab
from console.rules.flows import Flow, Node, find_flow, load_flow
from console.rules.service.executions import flow_digest, patience_seconds
from console.rules.settings import URL_RULE, RulesConfig, is_http_url
from console.rules.tasks import digest_of
from probes.records import Record

KestraTask = dict[str, Any]
_CORE = "io.kestra.plugin.core"
# Kestra retries every other status. These are handed to a task that fails at once.
_FINAL_STATUSES = (200, 400, 401, 403, 404, 409, 413, 422, 500)
# A kill does not interrupt a request, so each is short. Its 202 is retried like a 429.
_WAIT_SECONDS, _ANSWER_SECONDS = 10, 120


class Exported(Record):
    yaml: str


@query
async def export_kestra(
    lab: Lab, *, flow: str, urls: list[str], cron: str | None = None
) -> Exported:
    config = RulesConfig(lab)
    given = load_flow(find_flow(config, flow))
    if not urls or not all(map(is_http_url, urls)):
        raise BadInput(f"--url {URL_RULE}")
    if cron is not None and not re.fullmatch(r"@[a-z]+|[\w*/,?#-]+( +[\w*/,?#-]+){4}", cron):
        raise BadInput("--cron is five fields, such as '0 2 * * *', or a word such as @daily")
    tasks = _Tasks(given, len(urls), patience_seconds(config.settings))
    document = {
        "id": _identifier(given.name),
        "namespace": ".".join(_identifier(name) for name in config.scope),
        "description": f"The labdeck flow {given.name}. It needs the secret {secret_name(given)}.",
        "variables": {"services": [url.rstrip("/") for url in urls]},
        # Kestra 2.0 can end a flow early after it retries a task at the top level.
        "tasks": [_group("Sequential", "nodes", [*tasks.tokens(), *tasks.after(None)])],
        "finally": [tasks.all_succeeded()],
        "afterExecution": [tasks.cancel()],
    }
    if cron:
        schedule = {"id": "schedule", "type": f"{_CORE}.trigger.Schedule", "cron": cron}
        document["triggers"] = [schedule]
    return Exported(yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=200))


def secret_name(flow: Flow) -> str:
    return "LABDECK_" + _identifier(flow.name).upper().replace("-", "_")


def node_label(flow: Flow, node_id: str) -> str:
    """Unique by the node's place. Only letters, digits and `_` ever reach an expression."""
    place = [node.id for node in flow.nodes].index(node_id) + 1
    return "_".join([str(place), *re.findall("[a-z0-9]+", node_id.lower())])[:48]


class _Tasks:
    def __init__(self, flow: Flow, services: int, node_seconds: int) -> None:
        self._flow, self._services, self._node_seconds = flow, services, node_seconds
        self._credential = f"secret('{secret_name(flow)}')"
        self._execution = (
            '{"correlation": "{{ execution.id }}", "flow_digest": "' + flow_digest(flow) + '"}'
        )

    def tokens(self) -> list[KestraTask]:
        request = self._request("tokens", "/v1/tokens", self._credential, self._execution)
        return [request | {"encryptBody": True}, _check("tokens", "encryptedBody")]

    def cancel(self) -> KestraTask:
        request = self._request("cancel", "/v1/cancel", self._credential, self._execution)
        return request | {"runIf": "{{ execution.state == 'KILLED' }}"}

    def all_succeeded(self) -> KestraTask:
        """An execution is a success only with an answer from every node."""
        codes = (f"(outputs['{self._id(it.id)}'].code ?? 0) != 200" for it in self._flow.nodes)
        return {
            "id": "every_node_succeeded",
            "type": f"{_CORE}.execution.Fail",
            "runIf": "{{ " + " or ".join(codes) + " }}",
            "errorMessage": "Not every node succeeded.",
        }

    def after(self, earlier: str | None) -> list[KestraTask]:
        """The tasks of all that descends from a node, or from the datasets."""
        following = [it for it in self._flow.nodes if it.input.node == earlier]
        branches = {self._id(it.id): [*self._node(it), *self.after(it.id)] for it in following}
        if len(branches) <= 1:
            return next(iter(branches.values()), [])
        groups = [_group("Sequential", f"from_{name}", it) for name, it in branches.items()]
        return [_group("Parallel", f"after_{self._id(earlier) if earlier else 'tokens'}", groups)]

    def _id(self, node_id: str) -> str:
        return f"node_{node_label(self._flow, node_id)}"

    def _node(self, node: Node) -> list[KestraTask]:
        place, body = self._flow.nodes.index(node), "{}"
        if node.input.node:
            answer = f"fromJson(outputs['{self._id(node.input.node)}'].body)"
            body = '{"artifact": {{ ' + answer + ".artifact | toJson }} }"
        token = f"fromJson(outputs['tokens'].encryptedBody).nodes[{place}].token"
        request = self._request(self._id(node.id), "/v1/runs", token, body, place)
        request["headers"]["Prefer"] = f"wait={_WAIT_SECONDS}"
        request["description"] = f"Node {node.id}, plan {node.plan}"
        return [request, _check(request["id"], "body")]

    def _request(self, name: str, path: str, bearer: str, body: str, place: int = 0) -> KestraTask:
        """Neighbours start at different services, and each retry goes to the next."""
        service = f"vars.services[({place} + taskrun.attemptsCount) % {self._services}]"
        return {
            "id": name,
            "type": f"{_CORE}.http.Request",
            "uri": "{{ " + service + " }}" + path,
            "method": "POST",
            "contentType": "application/json",
            "headers": {"Authorization": "Bearer {{ " + bearer + " }}"},
            "body": body,
            "options": {
                "allowedResponseCodes": list(_FINAL_STATUSES),
                "timeout": {"readIdleTimeout": f"PT{_ANSWER_SECONDS}S"},
            },
            # Asking again never executes twice.
            "retry": {
                "type": "exponential",
                "interval": "PT1S",
                "maxInterval": "PT20S",
                "maxDuration": f"PT{self._node_seconds}S",
            },
        }


def _check(request: str, body: str) -> KestraTask:
    return {
        "id": f"check_{request}",
        "type": f"{_CORE}.execution.Fail",
        "runIf": "{{ " + f"outputs['{request}'].code != 200" + " }}",
        "errorMessage": "{{ " + f"outputs['{request}'].{body}" + " }}",
    }


def _group(kind: str, name: str, tasks: Sequence[KestraTask]) -> KestraTask:
    return {"id": name, "type": f"{_CORE}.flow.{kind}", "tasks": list(tasks)}


def _identifier(name: str) -> str:
    """Names that Kestra would not take get a digest, so that two never become one."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name):
        return name
    return "-".join([*re.findall("[a-z0-9]+", name.lower()[:48]), digest_of(name)[:8]])
