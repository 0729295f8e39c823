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
_FINAL_STATUSES = [200, 400, 401, 403, 404, 409, 413, 422, 500]
# A kill does not interrupt a request, so each is short, and its 202 is asked again like a 429.
_WAIT_SECONDS, _ANSWER_SECONDS, _PAUSE_SECONDS = 10, 120, 2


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
        "tasks": [*tasks.tokens(), *tasks.after(None), tasks.all_succeeded()],
        "afterExecution": tasks.cancel(),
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
        request = _request("tokens", self._credential, self._execution) | {"encryptBody": True}
        return [self._until_final(request, "/v1/tokens", 0), _check("tokens", "encryptedBody")]

    def cancel(self) -> list[KestraTask]:
        """Any service can cancel, and any may be down."""
        return [
            _request(f"cancel_{place + 1}", self._credential, self._execution)
            | {"uri": f"{{{{ vars.services[{place}] }}}}/v1/cancel"}
            | {"runIf": "{{ execution.state == 'KILLED' }}"}
            for place in range(self._services)
        ]

    def all_succeeded(self) -> KestraTask:
        """Fails without an answer from every node. Under `finally`, Kestra would ignore that."""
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
        request = _request(self._id(node.id), token, body)
        request["headers"]["Prefer"] = f"wait={_WAIT_SECONDS}"
        request["description"] = f"Node {node.id}, plan {node.plan}"
        return [self._until_final(request, "/v1/runs", place), _check(request["id"], "body")]

    def _until_final(self, request: KestraTask, path: str, place: int) -> KestraTask:
        """Neighbours start at different services, and each turn goes to the next.

        A task's own `retry` will not do: Kestra 2.0 may then skip the last task and report
        success, and cannot kill an execution that waits for one.
        """
        name = f"ask_{request['id']}"
        turn = f"{place} + (outputs['{name}'].iterationCount ?? 1) - 1"
        uri = "{{ " + f"vars.services[({turn}) % {self._services}]" + " }}" + path
        code = f"(outputs['{request['id']}'].code ?? 0)"
        pace = {"interval": f"PT{_PAUSE_SECONDS}S", "maxDuration": f"PT{self._node_seconds}S"}
        return _group("LoopUntil", name, [request | {"uri": uri}]) | {
            "condition": "{{ " + " or ".join(f"{code} == {it}" for it in _FINAL_STATUSES) + " }}",
            "checkFrequency": pace,
            "failOnMaxReached": True,
        }


def _request(name: str, bearer: str, body: str) -> KestraTask:
    """It never fails by itself, not even when no service answers."""
    return {
        "id": name,
        "type": f"{_CORE}.http.Request",
        "method": "POST",
        "contentType": "application/json",
        "headers": {"Authorization": "Bearer {{ " + bearer + " }}"},
        "body": body,
        "options": {"allowFailed": True, "timeout": {"readIdleTimeout": f"PT{_ANSWER_SECONDS}S"}},
        "allowFailure": True,
        "allowWarning": True,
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
