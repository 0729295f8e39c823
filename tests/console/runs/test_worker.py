from pathlib import Path

from console.runs.output import Output
from console.runs.records import WorkerOutcome
from console.runs.worker import WorkerProcess
from console.system.spawning import spawn_group
from tests.support.operating import running


async def test_a_group_that_reuses_an_ended_workers_pid_is_left_alone():
    outcome = WorkerOutcome([], Path(), "")
    worker = WorkerProcess(await spawn_group(["true"]), outcome, "no/mark", Output(Path()))
    await worker.wait()
    with running("cat", stdin=-1, start_new_session=True) as other:
        worker.pid = other.pid  # The kernel reuses a pid only after going through all the others.
        assert await worker.stop()
        assert other.poll() is None
