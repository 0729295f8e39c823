"""Which of two executors gets a trigger."""

from console.suites.scheduler.admin_api import XxlJob
from console.suites.scheduler.scenario_run import ScenarioRun


async def sharding(scenario: ScenarioRun) -> None:
    await scenario.use_shared_executors()
    await scenario.add("broadcast", XxlJob("record", route="SHARDING_BROADCAST"))
    await scenario.trigger("broadcast")
    await scenario.until("both shards ended", lambda reading: reading.results("broadcast") >= 2)


async def failover(scenario: ScenarioRun) -> None:
    first, second = await scenario.use_own_executors(2)
    await scenario.add("routed", XxlJob("record", route="FAILOVER"))
    await first.kill()
    await scenario.trigger("routed")
    await scenario.until_all_have_results(keep="one dead")
    await second.kill()
    await scenario.trigger("routed")


async def busyover(scenario: ScenarioRun) -> None:
    await scenario.use_shared_executors()
    await scenario.add("slow", XxlJob("runLong", route="BUSYOVER"))
    await scenario.trigger_and_see_start("slow")
    await scenario.trigger_and_see_start("slow")
    await scenario.trigger("slow")
    scenario.release("slow")
    await scenario.until_all_have_results()


async def several_executors(scenario: ScenarioRun) -> None:
    await scenario.use_shared_executors()
    for route in ("ROUND", "FIRST"):
        await scenario.add(route, XxlJob("record", route=route))
        for _ in range(4):
            await scenario.trigger(route)
    await scenario.until_all_have_results()
