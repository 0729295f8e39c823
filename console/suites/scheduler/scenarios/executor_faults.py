"""An executor stops, dies, or loses sight of the admin in the middle of a job."""

from console.suites.faults.relay.relay import relay_to
from console.suites.scheduler.admin_api import XxlJob
from console.suites.scheduler.scenario_run import ScenarioRun

_ELEVEN_MINUTES_AGO = "UTC_TIMESTAMP() - INTERVAL 11 MINUTE"
_SET_LAST_BEAT = (
    "UPDATE xxl_job_registry SET update_time = UTC_TIMESTAMP() - INTERVAL %s SECOND "
    "WHERE registry_value = %s"
)


async def graceful_stop(scenario: ScenarioRun) -> None:
    (executor,) = await scenario.use_own_executors(1)
    await scenario.add("slow", XxlJob("runLong"))
    await scenario.trigger_and_see_start("slow")
    await scenario.trigger("slow")
    await scenario.keep("busy")
    executor.terminate()
    await scenario.until(
        "it left the registry", lambda reading: not reading.registered, keep="unregistered"
    )
    await scenario.until_all_have_results()
    await scenario.until("its process ended", lambda reading: not reading.alive)


async def crash(scenario: ScenarioRun) -> None:
    (executor,) = await scenario.use_own_executors(1)
    crashing = await scenario.add("crashing", XxlJob("crash"))
    control = await scenario.add("control", XxlJob("record"))
    await scenario.add("after", XxlJob("record"))
    await scenario.trigger_and_see_start("crashing")
    executor.may_exit()
    scenario.release("crashing")
    await scenario.until("the executor died", lambda reading: not reading.alive)

    await scenario.adjust(
        "moved the dead executor's last beat to now, to keep it registered for one sweep",
        _SET_LAST_BEAT,
        (0, executor.url),
    )
    await scenario.adjust(
        "moved trigger_time of the crashed row back to 11 minutes ago",
        f"UPDATE xxl_job_log SET trigger_time = {_ELEVEN_MINUTES_AGO} WHERE job_id = %s",
        (crashing,),
    )
    await scenario.adjust(
        "inserted a control row of the same age with no executor, to show when a sweep has run",
        "INSERT INTO xxl_job_log (job_group, job_id, trigger_time, trigger_code, handle_code) "
        f"SELECT job_group, id, {_ELEVEN_MINUTES_AGO}, 200, 0 FROM xxl_job_info WHERE id = %s",
        (control,),
    )
    await scenario.until(
        "the lost-result monitor swept", lambda reading: reading.results("control")
    )
    await scenario.keep("swept")

    await scenario.adjust(
        "moved the dead executor's last beat back to 91 s ago, to expire it",
        _SET_LAST_BEAT,
        (91, executor.url),
    )
    await scenario.until(
        "the row was given up", lambda reading: reading.results("crashing"), keep="lost"
    )
    await executor.start()
    await scenario.until_listed()
    await scenario.trigger("after")
    await scenario.until_all_have_results()


async def callback_spool(scenario: ScenarioRun) -> None:
    async with relay_to(scenario.cluster.admins[0].port) as relay:
        await scenario.use_own_executors(1, admin_port=relay.port)
        await scenario.add("slow", XxlJob("runLong"))
        await scenario.trigger_and_see_start("slow")
        relay.cut()
        scenario.release("slow")
        await scenario.until(
            "the result was spooled", lambda reading: reading.spool_files, keep="spooled"
        )
        relay.restore()
        await scenario.until_all_have_results()
