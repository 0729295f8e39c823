"""Actions and queries: the functions that keys, commands and remote calls all go through.

Each is `async def name(lab: Lab, *, plain values) -> a record`. Other processes know it as
`AREA.name`, so code can move freely, but a function's name is kept.
"""

import importlib
import os
from collections.abc import Callable, Coroutine
from functools import update_wrapper
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, get_type_hints

import msgspec

from console.base.documents import convert
from console.base.errors import BadInput, Refused
from console.lab.context import Lab

P = ParamSpec("P")
R = TypeVar("R")

AREAS = {
    "leases": "console.lab.leases.actions",
    "settling": "console.lab.leases.settling",
    "servers": "console.lab.servers.actions",
    "checkpoints": "console.lab.servers.checkpoint_actions",
    "freeze": "console.lab.candidates.freeze",
    "candidates": "console.lab.candidates.listing",
    "paths": "console.lab.paths",
    "uploads": "console.lab.candidates.receiving",
    "history": "console.lab.history",
    "shell": "console.lab.shell",
    "trusting": "console.lab.trusting",
    "init": "console.lab.init",
    "doctor": "console.lab.doctor",
    "bundles": "console.evidence.queries",
    "fetching": "console.evidence.fetching",
    "runs": "console.runs.queries",
    "cases": "console.runs.inquest.queries",
    "killing": "console.lab.servers.killing",
    "why": "console.runs.why",
    "disk": "console.runs.housekeeping.disk",
    "pruning": "console.runs.housekeeping.pruning",
    "suites": "console.suite_actions",
    "comparing": "console.suites.faults.comparing.action",
    "rules": "console.rules.queries",
    "plans": "console.rules.authoring",
    "publishing": "console.rules.publishing",
    "reconcile": "console.rules.nodes.reconcile",
    "tokens": "console.rules.service.minting",
    "credentials": "console.rules.service.credentials",
    "kestra": "console.rules.service.kestra",
    "demo": "console.demo.rules",
}
"""The module of each area. It is imported when one of its actions is first asked for."""
_AREA_OF_MODULE = {module: area for area, module in AREAS.items()}


class Action(Generic[P, R]):
    def __init__(
        self, function: Callable[Concatenate[Lab, P], Coroutine[Any, Any, R]], *, writes: bool
    ) -> None:
        self.function = function
        self.writes = writes
        self.name = f"{_AREA_OF_MODULE[function.__module__]}.{function.__name__}"
        update_wrapper(self, function)

    async def __call__(self, lab: Lab, /, *args: P.args, **kwargs: P.kwargs) -> R:
        self.check_allowed(readonly=lab.readonly)
        return await self.function(lab, *args, **kwargs)

    def check_allowed(self, *, readonly: bool) -> None:
        if self.writes and readonly:
            verb = self.function.__name__.replace("_", " ")
            raise Refused(f"{verb} changes things, and this labdeck is read-only")

    def request(self, *args: P.args, **kwargs: P.kwargs) -> "Request[R]":
        """This call as a value, for an origin to carry out wherever its lab is."""
        return Request(self, kwargs)


class Request(Generic[R]):
    def __init__(self, target: Action[..., R], arguments: dict[str, Any]) -> None:
        self.action = target
        self.arguments = arguments

    async def run(self, lab: Lab) -> R:
        return await self.action(lab, **self.arguments)

    def plain_arguments(self) -> dict[str, Any]:
        plain: dict[str, Any] = msgspec.to_builtins(self.arguments, enc_hook=os.fspath)
        return plain

    def typed_result(self, plain: Any) -> R:
        kind: type[R] = get_type_hints(self.action.function)["return"]
        return convert(plain, kind, f"the answer to {self.action.name}")


def action(function: Callable[Concatenate[Lab, P], Coroutine[Any, Any, R]]) -> Action[P, R]:
    """Mark a function that changes something, and so is refused when read-only."""
    return Action(function, writes=True)


def query(function: Callable[Concatenate[Lab, P], Coroutine[Any, Any, R]]) -> Action[P, R]:
    """Mark a function that only reads."""
    return Action(function, writes=False)


def action_named(name: str) -> Action[..., Any]:
    area, _, function = name.partition(".")
    found = area in AREAS and getattr(importlib.import_module(AREAS[area]), function, None)
    if not isinstance(found, Action):
        raise BadInput(f"this labdeck has no action {name}")
    return found


def request_named(name: str, plain_arguments: dict[str, Any]) -> Request[Any]:
    """Rebuild a request that arrived as JSON."""
    found = action_named(name)
    hints = get_type_hints(found.function, include_extras=True)
    if unknown := plain_arguments.keys() - hints.keys():
        raise BadInput(f"{name} takes no {min(unknown)}")
    return Request(
        found, {key: convert(value, hints[key], key) for key, value in plain_arguments.items()}
    )
