"""Which of two executors gets a trigger."""

from console.suites.scheduler.admin_api import Job
from console.suites.scheduler.scene import Scene


async def sharding(scene: Scene) -> None:
    await scene.use_shared_executors()
    await scene.add("broadcast", Job("record", route="SHARDING_BROADCAST"))
    await scene.trigger("broadcast")
    await scene.until("both shards ended", lambda look: look.settled("broadcast") >= 2)


async def failover(scene: Scene) -> None:
    first, second = await scene.use_own_executors(2)
    await scene.add("routed", Job("record", route="FAILOVER"))
    await first.kill()
    await scene.trigger("routed")
    await scene.until_all_settled(keep="one dead")
    await second.kill()
    await scene.trigger("routed")


async def busyover(scene: Scene) -> None:
    await scene.use_shared_executors()
    await scene.add("slow", Job("runLong", route="BUSYOVER"))
    await scene.trigger_and_see_start("slow")
    await scene.trigger_and_see_start("slow")
    await scene.trigger("slow")
    scene.release("slow")
    await scene.until_all_settled()


async def several_executors(scene: Scene) -> None:
    await scene.use_shared_executors()
    for route in ("ROUND", "FIRST"):
        await scene.add(route, Job("record", route=route))
        for _ in range(4):
            await scene.trigger(route)
    await scene.until_all_settled()
