"""What happens to one job's triggers while every process is healthy."""

import time

from console.suites.scheduler.admin_api import XxlJob
from console.suites.scheduler.judges import MISFIRE_LATE_SECONDS
from console.suites.scheduler.scenario_run import ScenarioRun

MISFIRE_POLICIES = ("DO_NOTHING", "FIRE_ONCE_NOW")


async def dag(scenario: ScenarioRun) -> None:
    await scenario.use_shared_executors()
    third = await scenario.add("C", XxlJob("record"))
    second = await scenario.add("B", XxlJob("record", children=(third,)))
    await scenario.add("A", XxlJob("record", children=(second,)))
    await scenario.trigger("A")
    await scenario.until("the chain ran", lambda reading: all(map(reading.results, "ABC")))

    # The sibling comes second, so its row shows that the admin is done with the deleted one.
    children = [await scenario.add(name, XxlJob("record")) for name in ("deleted", "sibling")]
    await scenario.add("parent", XxlJob("record", children=tuple(children)))
    await scenario.operate("delete", "deleted")
    await scenario.trigger("parent")
    await scenario.until(
        "the sibling ran", lambda reading: all(map(reading.results, ("parent", "sibling")))
    )


async def blocking(scenario: ScenarioRun) -> None:
    await scenario.use_shared_executors()
    for name, strategy in (("discard", "DISCARD_LATER"), ("serial", "SERIAL_EXECUTION")):
        await scenario.add(name, XxlJob("runLong", block=strategy))
        await scenario.trigger_and_see_start(name)
        await scenario.trigger(name)
    await scenario.keep("queued")
    scenario.release("discard", "serial")
    await scenario.until_all_have_results()


async def retry(scenario: ScenarioRun) -> None:
    await scenario.use_shared_executors()
    await scenario.add("flaky", XxlJob("failThenSucceed", parameter="2", retries=2))
    await scenario.trigger("flaky")
    await scenario.until("three attempts ended", lambda reading: reading.results("flaky") >= 3)


async def misfire(scenario: ScenarioRun) -> None:
    await scenario.use_shared_executors()
    ids = []
    for policy in MISFIRE_POLICIES:
        ids.append(await scenario.add(policy, XxlJob("record", every_seconds=20, misfire=policy)))
    for policy in MISFIRE_POLICIES:
        await scenario.operate("start", policy)
    overdue_ms = round((time.time() - MISFIRE_LATE_SECONDS) * 1000)
    await scenario.adjust(
        f"moved trigger_next_time of both jobs to {MISFIRE_LATE_SECONDS} s ago: three periods",
        "UPDATE xxl_job_info SET trigger_next_time = %s WHERE id IN (%s, %s)",
        (overdue_ms, *ids),
    )
    await scenario.until(
        "the scheduler saw both",
        lambda reading: all(each.next_ms > overdue_ms for each in reading.schedules.values()),
        keep="rescheduled",
    )
    for policy in MISFIRE_POLICIES:
        await scenario.operate("stop", policy)
    await scenario.until("the made-up fire ended", lambda reading: reading.results("FIRE_ONCE_NOW"))


async def cover_early(scenario: ScenarioRun) -> None:
    await scenario.use_shared_executors()
    await scenario.add("slow", XxlJob("runLong", block="COVER_EARLY"))
    await scenario.trigger_and_see_start("slow")
    await scenario.trigger_and_see_start("slow")
    await scenario.until("the first one ended", lambda reading: reading.results("slow"))
    scenario.release("slow")
    await scenario.until_all_have_results()


async def timeout(scenario: ScenarioRun) -> None:
    await scenario.use_shared_executors()
    await scenario.add("slow", XxlJob("runLong", timeout_seconds=2))
    await scenario.trigger("slow")
    await scenario.until_all_have_results()
    await scenario.until(
        "the handler gave way", lambda reading: reading.count("slow", "interrupted")
    )
