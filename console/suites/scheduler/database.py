"""The run's own database: made, read and dropped."""

import re
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from console.base.errors import BadInput, Unknown
from console.base.hashing import sha256_bytes
from console.databases.mysql import MysqlClient, mysql_client
from console.lab.pool import Role
from console.suites.scheduler.observations import LogRow, Schedule
from probes.mysql import connection as mysql
from probes.records import Address, Record

ROLE: Role = "state"
STATEMENT_SECONDS = 120


class Tables(Record):
    """One reading of the admin's tables. Executors are still known by their addresses."""

    at_ms: int
    logs: tuple[tuple[int, LogRow], ...]
    """Each with its job's id."""
    schedules: dict[int, Schedule]
    registry: tuple[tuple[str, str, datetime], ...]
    """Group, address and last beat."""
    listed: dict[str, tuple[str, ...]]


def database_name(run_id: str) -> str:
    """From the run's id alone, so that `stop` finds it after the supervisor's death."""
    return "labdeck_" + re.sub(r"[^a-z0-9]", "_", run_id.lower())[-56:]


class Database:
    """One connection, on which the scenarios take turns."""

    def __init__(self, address: Address, name: str, client: MysqlClient) -> None:
        self.address = address
        self.name = name
        self._client = client

    async def execute(self, statement: str, arguments: Sequence[object] = ()) -> mysql.Rows:
        return await self._client.ask(statement, *arguments)

    async def create(self, definitions: Sequence[str]) -> None:
        await self.execute(f"CREATE DATABASE `{self.name}` CHARACTER SET utf8mb4")
        await self.execute(f"USE `{self.name}`")
        for definition in definitions:
            try:
                await self.execute(definition)
            except Unknown as error:
                if isinstance(error.__cause__, mysql.StatementFailed):
                    beginning = " ".join(definition.split()[:3])
                    raise BadInput(f"the schema's {beginning}: {error.__cause__}") from error
                raise
        await self.execute("INSERT INTO xxl_job_lock (lock_name) VALUES ('schedule_lock')")

    async def add_user(self, name: str, password: str) -> None:
        await self.execute(
            "INSERT INTO xxl_job_user (username, password, role) VALUES (%s, %s, 1)",
            (name, sha256_bytes(password.encode())),
        )

    async def add_group(self, group_id: int, name: str, token: str) -> None:
        """Do this before an admin starts: it learns of new groups only every 30 s."""
        await self.execute(
            "INSERT INTO xxl_job_group (id, app_name, name, address_type, access_token) "
            "VALUES (%s, %s, %s, 0, %s)",
            (group_id, name, name, token),
        )

    async def read(self) -> Tables:
        at_ms = time.time_ns() // 10**6
        logs = await self.execute(
            "SELECT job_id, id, executor_address, executor_sharding_param, "
            "executor_fail_retry_count, trigger_time, trigger_code, trigger_msg, handle_code, "
            "handle_msg FROM xxl_job_log ORDER BY id"
        )
        started = await self.execute(
            "SELECT id, trigger_last_time, trigger_next_time FROM xxl_job_info "
            "WHERE trigger_status = 1"
        )
        registry = await self.execute(
            "SELECT registry_key, registry_value, update_time FROM xxl_job_registry ORDER BY 1, 2"
        )
        groups = await self.execute(
            "SELECT app_name, address_list FROM xxl_job_group WHERE address_list <> ''"
        )
        return Tables(
            at_ms,
            tuple((row[0], _log_row(*row[1:])) for row in logs),
            {job_id: Schedule(last, following) for job_id, last, following in started},
            tuple(registry),
            {name: tuple(addresses.split(",")) for name, addresses in groups},
        )

    async def drop(self) -> None:
        await self.execute(f"DROP DATABASE IF EXISTS `{self.name}`")

    async def exists(self) -> bool:
        return (self.name,) in await self.execute("SHOW DATABASES")


def _log_row(
    row_id: int,
    address: str | None,
    shard: str | None,
    retries_left: int,
    trigger_time: datetime,
    trigger_code: int,
    trigger_msg: str | None,
    handle_code: int,
    handle_msg: str | None,
) -> LogRow:
    # The admin appends a banner to a row that it has retried.
    lines = [line for line in _lines(trigger_msg) if not line.startswith(">>>")] or [""]
    return LogRow(
        id=row_id,
        job="",
        executor=address,
        shard=shard,
        retries_left=retries_left,
        trigger_time=int(trigger_time.replace(tzinfo=UTC).timestamp()),
        trigger_code=trigger_code,
        trigger_cause=lines[0],
        trigger_result=lines[-1],
        handle_code=handle_code,
        handle_msg=" ".join(_lines(handle_msg)),
    )


def _lines(message: str | None) -> list[str]:
    """The admin stores its messages as HTML."""
    bare = re.sub(r"<span [^>]*>|</span>", "", message or "")
    return [line.strip() for line in bare.split("<br>") if line.strip()]


@asynccontextmanager
async def opened(address: Address, name: str) -> AsyncIterator[Database]:
    async with mysql_client(f"the slot's {ROLE} server", address, STATEMENT_SECONDS) as client:
        yield Database(address, name, client)
