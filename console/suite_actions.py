"""The actions that need what `wiring` hands over: those on runs and on bundles.

Every console imports this module, so each function imports what it alone needs.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from console.base.errors import BadInput
from console.evidence.causes.records import ThreadsSeen
from console.evidence.judges import Verification
from console.evidence.results import Archived, Difference, Reported
from console.evidence.verdict import Verdict
from console.lab.actions.registry import action, query
from console.lab.context import Lab, Progress
from console.runs.options import SuiteForm, checked_options, plain_options
from console.runs.summary import Order, Rerun, RunResult, bundle_named, new_run_id
from console.watch.origins.origin import Origin
from console.wiring import (
    lab_sampler,
    local_origin,
    make_suite,
    suite_class,
    suite_form,
    suite_names,
)

MAX_RUN_NAME = 100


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
    typed = make_suite(suite, checked_options(suite, suite_class(suite), options))
    checked, run = plain_options(await typed.prepare(lab)), new_run_id()
    bundle = (output or lab.output_root / f"{run}-{suite}").resolve()
    order = Order(run, suite, checked, bundle, slots, token_file, fresh, name, wait_seconds)
    return await launch(lab, run, supervise.request(order=order))


@query
async def plan_rerun(lab: Lab, *, run: str, failed: bool = False, refreeze: bool = False) -> Rerun:
    from console.runs.again import plan_again

    return plan_again(lab, run, make_suite, failed=failed, refreeze=refreeze)


async def send_ahead(
    origin: Origin, suite: str, options: dict[str, Any], report: Callable[[Progress], None]
) -> dict[str, Any]:
    """Freeze here and upload. Gives the options with which `start_run` runs it on the host."""
    from console.runs.jobs.sending import send_project

    start_run.check_allowed(readonly=origin.readonly)
    typed = make_suite(suite, checked_options(suite, suite_class(suite), options))
    return await send_project(origin, typed, report)


@action
async def supervise(lab: Lab, *, order: Order) -> None:
    from console.runs.supervision.supervisor import supervise_run

    suite = make_suite(order.suite, order.options)
    await supervise_run(lab, order, suite, lambda run: lab_sampler(lab, run))


@action
async def stop_run(lab: Lab, *, run: str, reason: str = "") -> RunResult:
    from console.runs.supervision.control import stop

    return await stop(lab, run, make_suite, reason)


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
