"""What happens to one job's triggers while every process is healthy."""

import time

from console.suites.scheduler.admin_api import Job
from console.suites.scheduler.judges import MISFIRE_LATE_SECONDS
from console.suites.scheduler.scene import Scene

MISFIRE_POLICIES = ("DO_NOTHING", "FIRE_ONCE_NOW")


async def dag(scene: Scene) -> None:
    await scene.use_shared_executors()
    third = await scene.add("C", Job("record"))
    second = await scene.add("B", Job("record", children=(third,)))
    await scene.add("A", Job("record", children=(second,)))
    await scene.trigger("A")
    await scene.until("the chain ran", lambda look: all(map(look.settled, "ABC")))

    # The sibling comes second, so its row shows that the admin is done with the deleted one.
    children = [await scene.add(name, Job("record")) for name in ("deleted", "sibling")]
    await scene.add("parent", Job("record", children=tuple(children)))
    await scene.operate("delete", "deleted")
    await scene.trigger("parent")
    await scene.until("the sibling ran", lambda look: all(map(look.settled, ("parent", "sibling"))))


async def blocking(scene: Scene) -> None:
    await scene.use_shared_executors()
    for name, strategy in (("discard", "DISCARD_LATER"), ("serial", "SERIAL_EXECUTION")):
        await scene.add(name, Job("runLong", block=strategy))
        await scene.trigger_and_see_start(name)
        await scene.trigger(name)
    await scene.keep("queued")
    scene.release("discard", "serial")
    await scene.until_all_settled()


async def retry(scene: Scene) -> None:
    await scene.use_shared_executors()
    await scene.add("flaky", Job("failThenSucceed", parameter="2", retries=2))
    await scene.trigger("flaky")
    await scene.until("three attempts ended", lambda look: look.settled("flaky") >= 3)


async def misfire(scene: Scene) -> None:
    await scene.use_shared_executors()
    ids = []
    for policy in MISFIRE_POLICIES:
        ids.append(await scene.add(policy, Job("record", every_seconds=20, misfire=policy)))
    for policy in MISFIRE_POLICIES:
        await scene.operate("start", policy)
    overdue_ms = round((time.time() - MISFIRE_LATE_SECONDS) * 1000)
    await scene.adjust(
        f"moved trigger_next_time of both jobs to {MISFIRE_LATE_SECONDS} s ago: three periods",
        "UPDATE xxl_job_info SET trigger_next_time = %s WHERE id IN (%s, %s)",
        (overdue_ms, *ids),
    )
    await scene.until(
        "the scheduler saw both",
        lambda look: all(each.next_ms > overdue_ms for each in look.schedules.values()),
        keep="rescheduled",
    )
    for policy in MISFIRE_POLICIES:
        await scene.operate("stop", policy)
    await scene.until("the made-up fire ended", lambda look: look.settled("FIRE_ONCE_NOW"))


async def cover_early(scene: Scene) -> None:
    await scene.use_shared_executors()
    await scene.add("slow", Job("runLong", block="COVER_EARLY"))
    await scene.trigger_and_see_start("slow")
    await scene.trigger_and_see_start("slow")
    await scene.until("the first one ended", lambda look: look.settled("slow"))
    scene.release("slow")
    await scene.until_all_settled()


async def timeout(scene: Scene) -> None:
    await scene.use_shared_executors()
    await scene.add("slow", Job("runLong", timeout_seconds=2))
    await scene.trigger("slow")
    await scene.until_all_settled()
    await scene.until("the handler gave way", lambda look: look.count("slow", "interrupted"))
