"""Hands the sampler its sources, and verify and the supervisor their suite.

Every start-up imports this module, so each function imports what it alone needs.
"""

import pkgutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from console.base.documents import convert
from console.base.errors import BadInput
from console.evidence.causes.records import ThreadsSeen
from console.evidence.judges import Verification
from console.evidence.results import Archived, Difference, Reported
from console.evidence.verdict import Verdict
from console.lab.actions.registry import action, query
from console.lab.context import Lab, Progress
from console.runs.options import SuiteForm, checked_options, form_of, plain_options
from console.runs.summary import Order, Rerun, RunResult, bundle_named, new_run_id, open_runs
from console.watch.origins.origin import Origin

if TYPE_CHECKING:
    from console.runs.run import Run
    from console.runs.suite import Suite
    from console.watch.sampler import Sampler

MAX_RUN_NAME = 100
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


def _make_suite(name: str, options: dict[str, Any]) -> "Suite[Any]":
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


@query
async def list_suites(lab: Lab) -> list[SuiteForm]:
    return list(map(suite_form, suite_names()))


@action
async def start_run(
    lab: Lab,
    *,
    suite: str,
    options: dict[str, Any],
    output: Path | None = None,
    slots: tuple[str, ...] = (),
    token_file: Path | None = None,
    fresh: bool = False,
    name: str = "",
    wait_seconds: float = 0.0,
) -> RunResult:
    """Returns once the run has begun. Option values may be text, as a person typed them."""
    from console.runs.supervision.starting import launch

    if len(name) > MAX_RUN_NAME or not name.isprintable():
        raise BadInput(f"a run's name is at most {MAX_RUN_NAME} printable characters")
    typed = _make_suite(suite, checked_options(suite, suite_class(suite), options))
    checked, run = plain_options(await typed.prepare(lab)), new_run_id()
    bundle = (output or lab.output_root / f"{run}-{suite}").resolve()
    order = Order(run, suite, checked, bundle, slots, token_file, fresh, name, wait_seconds)
    return await launch(lab, run, supervise.request(order=order))


@query
async def plan_rerun(lab: Lab, *, run: str, failed: bool = False, refreeze: bool = False) -> Rerun:
    from console.runs.again import plan_again

    return plan_again(lab, run, _make_suite, failed=failed, refreeze=refreeze)


def freezes_here(suite: str, options: dict[str, Any]) -> bool:
    """Whether a run on another host takes its project from this machine."""
    return suite in _OWN_SUITES and suite_class(suite).travels and not options.get("candidate")


async def send_ahead(
    origin: Origin, suite: str, options: dict[str, Any], report: Callable[[Progress], None]
) -> dict[str, Any]:
    """Freeze here and upload. Gives the options with which `start_run` runs it on the host."""
    from console.runs.jobs.sending import send_project

    start_run.check_allowed(readonly=origin.readonly)
    typed = _make_suite(suite, checked_options(suite, suite_class(suite), options))
    return await send_project(origin, typed, report)


@action
async def supervise(lab: Lab, *, order: Order) -> None:
    from console.runs.supervision.supervisor import supervise_run

    suite = _make_suite(order.suite, order.options)
    await supervise_run(lab, order, suite, lambda run: lab_sampler(lab, run))


@action
async def stop_run(lab: Lab, *, run: str, reason: str = "") -> RunResult:
    from console.runs.supervision.control import stop

    return await stop(lab, run, _make_suite, reason)


@action
async def dump_threads(lab: Lab, *, pid: int) -> ThreadsSeen:
    from console.runs.inquest.asking import threads_of

    return await threads_of(lab, await local_origin(lab).sample() if lab.has_pool else None, pid)


@query
async def verify(lab: Lab, *, bundle: Path) -> Verification:
    from console.evidence.verify import verify_bundle

    return verify_bundle(bundle_named(lab, bundle), suite_class)


@action
async def archive(
    lab: Lab,
    *,
    bundles: tuple[Path, ...],
    output: Path | None = None,
    candidate: Path | None = None,
    platform_status: Verdict | None = None,
) -> Archived:
    from console.evidence.archive.writing import archive_bundles

    folders = [bundle_named(lab, bundle) for bundle in bundles]
    return archive_bundles(lab, folders, output, candidate, suite_class, platform_status)


@action
async def report(lab: Lab, *, bundle: Path, output: Path | None = None) -> Reported:
    from console.evidence.report.page import write_report

    return write_report(bundle_named(lab, bundle), output, suite_class)


@query
async def diff(lab: Lab, *, before: Path, after: Path, patch: bool = False) -> Difference:
    from console.evidence.report.diff import diff_bundles
    from console.evidence.report.patch import patch_between

    before, after = bundle_named(lab, before), bundle_named(lab, after)
    found = diff_bundles(before, after, suite_class)
    return replace(found, patch=patch_between(before, after, found.sources)) if patch else found
