"""How each scenario is played. `judges` has what is expected of it."""

from collections.abc import Awaitable, Callable

from console.suites.scheduler.scenario_run import ScenarioRun
from console.suites.scheduler.scenarios import admin_faults, executor_faults, jobs, routing

Scenario = Callable[[ScenarioRun], Awaitable[None]]

TOGETHER: dict[str, Scenario] = {
    "dag": jobs.dag,
    "blocking": jobs.blocking,
    "retry": jobs.retry,
    "misfire": jobs.misfire,
    "cover-early": jobs.cover_early,
    "timeout": jobs.timeout,
    "sharding": routing.sharding,
    "failover": routing.failover,
    "busyover": routing.busyover,
    "several-executors": routing.several_executors,
    "graceful-stop": executor_faults.graceful_stop,
    "crash": executor_faults.crash,
    "callback-spool": executor_faults.callback_spool,
}
"""These leave the admin alone, so they share it and the time."""

ALONE: dict[str, Scenario] = {
    "two-admins": admin_faults.two_admins,
    "database-outage": admin_faults.database_outage,
}
