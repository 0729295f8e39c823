"""Playing the chosen scenarios on one slot, and saving what each saw."""

import asyncio
from collections.abc import Sequence

from console.base.errors import LabError
from console.base.files import json_bytes, private_folder, publish
from console.runs.case import CaseRun
from console.suites.scheduler.checks import assess
from console.suites.scheduler.cluster import Cluster, cluster_on
from console.suites.scheduler.database import ROLE, database_name, opened
from console.suites.scheduler.evidence import scenario_file, scratch_of
from console.suites.scheduler.inputs import Frozen
from console.suites.scheduler.judges import JUDGES
from console.suites.scheduler.jvms import Launch
from console.suites.scheduler.observations import ScenarioResult
from console.suites.scheduler.scenario_run import ScenarioRun, TimedOut
from console.suites.scheduler.scenarios import ALONE, TOGETHER, Scenario
from console.suites.scheduler.schema import read_definitions
from console.suites.scheduler.table_reader import TableReader
from console.system.programs import find_program


async def run_study(case: CaseRun, files: Frozen) -> None:
    run = case.run
    launch = Launch(case, await find_program(run.lab, "java"), files, scratch_of(run))
    async with (
        opened(case.slot.address(ROLE), database_name(run.id)) as database,
        cluster_on(launch, database) as cluster,
    ):
        run.phase(f"making the database {database.name}")
        await database.create(read_definitions(files.schema))
        await cluster.seed(case.lines)
        reader = TableReader(database, cluster.executor_names)
        try:
            async with asyncio.TaskGroup() as tasks:
                reading = tasks.create_task(reader.keep_reading(run))
                looking = tasks.create_task(cluster.stalls.keep_looking())
                await _play_all(case.lines, cluster, reader)
                reading.cancel()
                looking.cancel()
        except ExceptionGroup as group:
            raise _first_of(group) from None


def _first_of(error: Exception) -> Exception:
    return _first_of(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


async def _play_all(names: Sequence[str], cluster: Cluster, reader: TableReader) -> None:
    run = cluster.case.run
    if together := [name for name in names if name in TOGETHER]:
        run.phase("starting the admin")
        await cluster.start_admins(cluster.admins[:1])
        run.phase("playing the scenarios that share the admin")
        async with asyncio.TaskGroup() as tasks:
            for name in together:
                tasks.create_task(_play(TOGETHER[name], ScenarioRun(name, cluster, reader)))
    for name, scenario in ALONE.items():
        if name in names:
            run.phase(f"playing {name}")
            await _play(scenario, ScenarioRun(name, cluster, reader))


async def _play(script: Scenario, scenario: ScenarioRun) -> None:
    case = scenario.cluster.case
    case.step(scenario.name, "running")
    try:
        await script(scenario)
        await scenario.finish()
    except TimedOut as error:
        _save(case, scenario.observed("timed_out", str(error)))
    except LabError as error:
        _save(case, scenario.observed("interrupted", str(error)))
    except BaseException:
        _save(case, scenario.observed("interrupted", "the run ended before it did"))
        raise
    else:
        _save(case, scenario.observed("finished"))
    await scenario.kill_own_executors()


def _save(case: CaseRun, observed: ScenarioResult) -> None:
    path = scenario_file(case.staging, observed.name)
    private_folder(path.parent)
    publish(path, json_bytes(observed))
    judged, _ = assess(JUDGES[observed.name], observed)
    passed = judged.verdict == "pass"
    case.step(observed.name, "done" if passed else "failed", "; ".join(judged.findings))
    case.run.log(": ".join((observed.name, judged.verdict, *judged.findings)))
