from console.system.descendants import Lineage
from console.system.spawning import spawn_group
from tests.support.operating import running


async def test_a_group_that_reuses_an_ended_workers_pid_is_left_alone():
    lineage = Lineage("slot", "run", {"NO": "mark"}, lambda pid: False)
    await (await lineage.spawn(spawn_group, ["true"])).wait()
    with running("cat", stdin=-1, start_new_session=True) as other:
        lineage.pid = other.pid  # The kernel reuses a pid only after going through all the others.
        assert (await lineage.end(0.1))["confirmed_exited"]
        lineage.let_go()
        assert other.poll() is None
