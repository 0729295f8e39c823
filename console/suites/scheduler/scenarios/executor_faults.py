"""An executor stops, dies, or loses sight of the admin in the middle of a job."""

from console.suites.scheduler.admin_api import Job
from console.suites.scheduler.relay import relay_to
from console.suites.scheduler.scene import Scene

_ELEVEN_MINUTES_AGO = "UTC_TIMESTAMP() - INTERVAL 11 MINUTE"
_SET_LAST_BEAT = (
    "UPDATE xxl_job_registry SET update_time = UTC_TIMESTAMP() - INTERVAL %s SECOND "
    "WHERE registry_value = %s"
)


async def graceful_stop(scene: Scene) -> None:
    (executor,) = await scene.use_own_executors(1)
    await scene.add("slow", Job("runLong"))
    await scene.trigger_and_see_start("slow")
    await scene.trigger("slow")
    await scene.keep("busy")
    executor.terminate()
    await scene.until("it left the registry", lambda look: not look.registered, keep="unregistered")
    await scene.until_all_settled()
    await scene.until("its process ended", lambda look: not look.alive)


async def crash(scene: Scene) -> None:
    (executor,) = await scene.use_own_executors(1)
    crashing = await scene.add("crashing", Job("crash"))
    control = await scene.add("control", Job("record"))
    await scene.add("after", Job("record"))
    await scene.trigger_and_see_start("crashing")
    executor.may_exit()
    scene.release("crashing")
    await scene.until("the executor died", lambda look: not look.alive)

    await scene.adjust(
        "moved the dead executor's last beat to now, to keep it registered for one sweep",
        _SET_LAST_BEAT,
        (0, executor.url),
    )
    await scene.adjust(
        "moved trigger_time of the crashed row back to 11 minutes ago",
        f"UPDATE xxl_job_log SET trigger_time = {_ELEVEN_MINUTES_AGO} WHERE job_id = %s",
        (crashing,),
    )
    await scene.adjust(
        "inserted a control row of the same age with no executor, to show when a sweep has run",
        "INSERT INTO xxl_job_log (job_group, job_id, trigger_time, trigger_code, handle_code) "
        f"SELECT job_group, id, {_ELEVEN_MINUTES_AGO}, 200, 0 FROM xxl_job_info WHERE id = %s",
        (control,),
    )
    await scene.until("the lost-result monitor swept", lambda look: look.settled("control"))
    await scene.keep("swept")

    await scene.adjust(
        "moved the dead executor's last beat back to 91 s ago, to expire it",
        _SET_LAST_BEAT,
        (91, executor.url),
    )
    await scene.until("the row was given up", lambda look: look.settled("crashing"), keep="lost")
    await executor.start()
    await scene.until_listed()
    await scene.trigger("after")
    await scene.until_all_settled()


async def callback_spool(scene: Scene) -> None:
    async with relay_to(scene.cluster.admins[0].port) as relay:
        await scene.use_own_executors(1, admin_port=relay.port)
        await scene.add("slow", Job("runLong"))
        await scene.trigger_and_see_start("slow")
        relay.cut()
        scene.release("slow")
        await scene.until("the result was spooled", lambda look: look.spool_files, keep="spooled")
        relay.restore()
        await scene.until_all_settled()
