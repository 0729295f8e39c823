"""Hands the sampler its sources, and verify and the supervisor their suite.

Every start-up imports this module, so each function imports what it alone needs.
"""

import pkgutil
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from console.base.documents import convert
from console.base.errors import BadInput
from console.lab.context import Lab
from console.runs.options import SuiteForm, form_of
from console.runs.summary import open_runs
from console.watch.origins.origin import Origin

if TYPE_CHECKING:
    from console.runs.run import Run
    from console.runs.suite import Suite
    from console.watch.sampler import Sampler

SUITE_ENTRY_POINTS = "labdeck.suites"
_OWN_SUITES = {
    "command": "console.suites.command.suite:CommandSuite",
    "capture": "console.suites.capture.suite:CaptureSuite",
    "scheduler": "console.suites.scheduler.suite:SchedulerSuite",
    "rules": "console.suites.rules.suite:RulesSuite",
    "faults": "console.suites.faults.suite:FaultsSuite",
}


def _plugin_suites() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {entry.name: entry.value for entry in entry_points(group=SUITE_ENTRY_POINTS)}


def suite_names() -> list[str]:
    return list(_OWN_SUITES | _plugin_suites())


def suite_class(name: str) -> "type[Suite[Any]]":
    target = _OWN_SUITES.get(name) or _plugin_suites().get(name)
    if target is None:
        raise BadInput(f"no suite {name!r} is installed; these are: {', '.join(suite_names())}")
    try:
        found: type[Suite[Any]] = pkgutil.resolve_name(target)
    except Exception as error:  # Importing a plugin runs its code.
        raise BadInput(f"the suite {name!r} cannot be loaded from {target}: {error}") from error
    return found


def make_suite(name: str, options: dict[str, Any]) -> "Suite[Any]":
    kind = suite_class(name)
    return kind(convert(options, kind.options_type, f"the {name} suite's options"))


def lab_sampler(lab: Lab, run: "Run | None" = None) -> "Sampler":
    """The whole lab; or, for a supervisor, its own slots over its own connections."""
    from console.watch.attribution.machine import PoolMachine
    from console.watch.attribution.sessions import Attribution
    from console.watch.sampler import FunctionSource, Sampler, Source
    from console.watch.snapshot import Reading
    from console.watch.sources.slot import SlotSource, queued

    pool, settings = lab.pool, lab.config.watch
    machine, observers = PoolMachine(pool), run.observers if run else {}
    sources: list[Source] = [
        SlotSource(pool, slot, settings, machine, observers.get(slot.id))
        for slot in (run.slots if run else pool.slots)
    ]
    if run is None:
        sources += [
            FunctionSource("queue", partial(queued, pool, machine)),
            FunctionSource("runs", partial(open_runs, pool)),
        ]
    else:  # For a diagnosis to name the case that it befell.
        own = run.record
        sources.append(
            FunctionSource("runs", lambda: Reading(runs=(replace(own.status, trends=()),)))
        )
    if run is None and lab.config.servers:
        from console.watch.sources.server import configured_servers

        sources += configured_servers(lab)
    if lab.config.rules is not None and (run is None or run.record.status.suite == "rules"):
        from console.rules import watching

        sources += watching.sources(lab)
    return Sampler(sources, settings, Attribution(settings, machine))


def local_origin(lab: Lab) -> Origin:
    from console.watch.origins.local import LocalOrigin

    return LocalOrigin(lab, lab_sampler(lab))


def suite_form(name: str) -> SuiteForm:
    """One broken plugin leaves the other suites as they are."""
    try:
        return form_of(name, suite_class(name))
    except Exception as error:
        if name in _OWN_SUITES or name not in suite_names():
            raise
        return SuiteForm(name, "This plugin cannot be loaded.", (), str(error))


def freezes_here(suite: str, options: dict[str, Any]) -> bool:
    """Whether a run on another host takes its project from this machine."""
    return suite in _OWN_SUITES and suite_class(suite).travels and not options.get("candidate")
