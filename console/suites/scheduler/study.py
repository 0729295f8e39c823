"""Playing the chosen scenarios on one slot, and saving what each saw."""

import asyncio
from collections.abc import Sequence

from console.base.errors import LabError
from console.base.files import json_bytes, private_folder, publish
from console.lab.programs import find_program
from console.runs.case import CaseRun
from console.suites.scheduler.board import Board
from console.suites.scheduler.checks import assess
from console.suites.scheduler.cluster import Cluster, cluster_on
from console.suites.scheduler.database import ROLE, database_name, opened
from console.suites.scheduler.evidence import scenario_file, scratch_of
from console.suites.scheduler.inputs import Frozen
from console.suites.scheduler.judges import JUDGES
from console.suites.scheduler.jvms import Launch
from console.suites.scheduler.observations import Observed
from console.suites.scheduler.scenarios import ALONE, TOGETHER, Scenario
from console.suites.scheduler.scene import Scene, TimedOut
from console.suites.scheduler.schema import read_definitions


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
        board = Board(database, cluster.executor_names)
        try:
            async with asyncio.TaskGroup() as tasks:
                reading = tasks.create_task(board.keep_reading(run))
                await _play_all(case.lines, cluster, board)
                reading.cancel()
        except ExceptionGroup as group:
            raise _first_of(group) from None


def _first_of(error: Exception) -> Exception:
    return _first_of(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


async def _play_all(names: Sequence[str], cluster: Cluster, board: Board) -> None:
    run = cluster.case.run
    if together := [name for name in names if name in TOGETHER]:
        run.phase("starting the admin")
        await cluster.start_admins(cluster.admins[:1])
        run.phase("playing the scenarios that share the admin")
        async with asyncio.TaskGroup() as tasks:
            for name in together:
                tasks.create_task(_play(TOGETHER[name], Scene(name, cluster, board)))
    for name, scenario in ALONE.items():
        if name in names:
            run.phase(f"playing {name}")
            await _play(scenario, Scene(name, cluster, board))


async def _play(scenario: Scenario, scene: Scene) -> None:
    case = scene.cluster.case
    case.step(scene.name, "running")
    try:
        await scenario(scene)
        await scene.finish()
    except TimedOut as error:
        _save(case, scene.observed("timed_out", str(error)))
    except LabError as error:
        _save(case, scene.observed("interrupted", str(error)))
    except BaseException:
        _save(case, scene.observed("interrupted", "the run ended before it did"))
        raise
    else:
        _save(case, scene.observed("finished"))
    await scene.kill_own_executors()


def _save(case: CaseRun, observed: Observed) -> None:
    path = scenario_file(case.staging, observed.name)
    private_folder(path.parent)
    publish(path, json_bytes(observed))
    judged, _ = assess(JUDGES[observed.name], observed)
    passed = judged.verdict == "pass"
    case.step(observed.name, "done" if passed else "failed", "; ".join(judged.findings))
    case.run.log(": ".join((observed.name, judged.verdict, *judged.findings)))
