"""Rule runs: claiming one, keeping its lease, and ending it.

Every write names the attempt that it belongs to, so a runner that lost its lease changes nothing.
"""

import secrets
import socket
from typing import Literal

import msgspec

from console.base.errors import BadInput
from console.base.redaction import SECRETS
from console.base.text import safe_text
from console.rules.flows import PinnedNode
from console.rules.ledger.artifacts import SELECT_ARTIFACTS
from console.rules.ledger.database import Connection, Ledger, as_json, nanoseconds, records
from console.rules.ledger.records import (
    MAX_ATTEMPTS,
    PASSING_FAILURES,
    Report,
    RuleRun,
    RunFailure,
    RunState,
    binding_hash,
)
from console.rules.plans.tally import Violation, masked
from console.rules.tasks import Task, digest_of

_COLUMNS = f"""
    id, number, deployment, environment, flow, flow_version, node, correlation, plan, plan_version,
    plan_digest, input, binding_hash, requested_by, state, final, attempt, cancel_requested, host,
    pid, phase, rss, peak_rss, memory_limit, failure, message, report, evidence_digest,
    state = 'running' AND lease_until < now() AS abandoned,
    {nanoseconds("started_at")} AS started_ns, {nanoseconds("finished_at")} AS finished_ns,
    (SELECT max(rows) FROM labdeck.artifacts a WHERE a.run = r.id AND a.attempt = r.attempt
        AND a.kind = 'output' AND r.state = 'succeeded') AS rows_written,
    (report->'counts'->>'quarantined')::bigint AS rows_quarantined
"""
_BRIEF = f"SELECT {_COLUMNS} FROM labdeck.rule_runs r"
_WHOLE = f"""
    SELECT {_COLUMNS},
        coalesce(CASE WHEN sample_expires_at > now() THEN sample END, '[]') AS sample,
        (SELECT coalesce(json_agg(a ORDER BY a.attempt, a.kind), '[]')
            FROM ({SELECT_ARTIFACTS} WHERE run = r.id) a) AS artifacts
    FROM labdeck.rule_runs r
"""
_IN_SCOPE = "deployment = $1 AND environment = $2"
_UNATTENDED = "(state = 'commit_unknown' OR state = 'running' AND lease_until < now())"
Scope = tuple[str, str]
Beat = Literal["held", "cancel", "lost"]


async def find(ledger: Ledger, task: Task) -> RuleRun | None:
    where = f"{_IN_SCOPE} AND flow = $3 AND correlation = $4 AND node = $5"
    key = (task.deployment, task.environment, task.flow, task.correlation, task.node)
    return next(iter(await ledger.records(RuleRun, f"{_WHOLE} WHERE {where}", *key)), None)


async def read(ledger: Ledger, scope: Scope, run_id: str) -> RuleRun | None:
    select = f"{_WHOLE} WHERE {_IN_SCOPE} AND id = $3"
    return next(iter(await ledger.records(RuleRun, select, *scope, safe_text(run_id))), None)


async def page(ledger: Ledger, scope: Scope, before: int | None, limit: int) -> list[RuleRun]:
    """Newest first, without samples and artifacts."""
    where = f"{_IN_SCOPE} AND number < coalesce($3::bigint, number + 1)"
    select = f"{_BRIEF} WHERE {where} ORDER BY number DESC LIMIT $4"
    return await ledger.records(RuleRun, select, *scope, before, limit)


async def named(ledger: Ledger, scope: Scope, name: str) -> RuleRun | None:
    """By its id, or as FLOW/NODE for that node's latest run."""
    flow, slash, node = name.partition("/")
    if not slash:
        return await read(ledger, scope, name)
    select = f"{_WHOLE} WHERE {_IN_SCOPE} AND flow = $3 AND node = $4 ORDER BY number DESC LIMIT 1"
    names = safe_text(flow), safe_text(node)
    return next(iter(await ledger.records(RuleRun, select, *scope, *names)), None)


def no_such_run(name: str) -> BadInput:
    return BadInput(f"there is no rule run {name!r}; `labdeck rules runs` lists them")


async def running(connection: Connection, scope: Scope, limit: int) -> list[RuleRun]:
    select = f"{_BRIEF} WHERE {_IN_SCOPE} AND state = 'running' ORDER BY number LIMIT $3"
    return await records(connection, RuleRun, select, *scope, limit)


async def unattended(ledger: Ledger, scope: Scope, after: int, limit: int) -> list[RuleRun]:
    """Runs that nobody will end unless they are recovered."""
    where = f"{_IN_SCOPE} AND {_UNATTENDED} AND number > $3"
    select = f"{_WHOLE} WHERE {where} ORDER BY number LIMIT $4"
    return await ledger.records(RuleRun, select, *scope, after, limit)


async def claim(
    ledger: Ledger,
    task: Task,
    node: PinnedNode,
    reference: str | None,
    requested_by: str,
    lease_seconds: float,
) -> RuleRun | None:
    """Begin the task's first attempt, or its next. None if someone else got there first."""
    async with ledger.transaction() as connection:
        run_id = await connection.fetchval(
            """
            INSERT INTO labdeck.rule_runs AS r (
                deployment, environment, flow, flow_version, node, correlation, id, plan,
                plan_version, plan_digest, input, binding_hash, requested_by, host, lease_until,
                state, attempt
            ) VALUES (
                $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14,
                now() + make_interval(secs => $15), 'running', 1
            )
            ON CONFLICT (deployment, environment, flow, correlation, node) DO UPDATE SET
                state = 'running', attempt = r.attempt + 1, requested_by = excluded.requested_by,
                host = excluded.host, lease_until = excluded.lease_until, heartbeat_at = now(),
                started_at = now(), phase = DEFAULT, pid = NULL, rss = NULL, peak_rss = NULL,
                memory_limit = NULL, finished_at = NULL, failure = NULL, message = NULL,
                report = NULL, sample = NULL, evidence_digest = NULL
            WHERE r.state = 'failed' AND NOT r.final AND r.binding_hash = excluded.binding_hash
            RETURNING id
            """,
            *msgspec.structs.astuple(task),
            secrets.token_hex(8),
            node.plan,
            node.plan_version,
            node.plan_digest,
            reference,
            binding_hash(task, node.plan_digest, reference),
            requested_by,
            socket.gethostname(),
            lease_seconds,
        )
        return await _reread(connection, run_id) if run_id else None


class Vitals(msgspec.Struct):
    """What a heartbeat tells the consoles."""

    phase: str = "starting"
    pid: int | None = None
    rss: int | None = None
    peak_rss: int | None = None
    memory_limit: int | None = None


async def beat(ledger: Ledger, run: RuleRun, vitals: Vitals, lease_seconds: float) -> Beat:
    answers = await ledger.values(
        """
        UPDATE labdeck.rule_runs SET
            phase = $3, pid = $4, rss = $5, peak_rss = $6, memory_limit = $7,
            heartbeat_at = now(), lease_until = now() + make_interval(secs => $8)
        WHERE id = $1 AND attempt = $2 AND state = 'running'
        RETURNING CASE WHEN cancel_requested THEN 'cancel' ELSE 'held' END
        """,
        run.id,
        run.attempt,
        *msgspec.structs.astuple(vitals),
        lease_seconds,
    )
    return next(iter(answers), "lost")


async def record_vitals(connection: Connection, run: RuleRun, vitals: Vitals) -> None:
    """What outlasts the worker, which may have lived between two heartbeats."""
    await connection.execute(
        "UPDATE labdeck.rule_runs SET pid = $2, peak_rss = $3, memory_limit = $4 WHERE id = $1",
        *(run.id, vitals.pid, vitals.peak_rss, vitals.memory_limit),
    )


async def request_cancel(ledger: Ledger, run: RuleRun) -> None:
    await ledger.values(
        "UPDATE labdeck.rule_runs SET cancel_requested = true WHERE id = $1 AND NOT final", run.id
    )


async def hold(connection: Connection, run: RuleRun, *, recovering: bool = False) -> bool:
    """Lock the run's row, if this attempt is still its runner's to change, or anyone's."""
    allowed = _UNATTENDED if recovering else "state = 'running'"
    select = f"SELECT true FROM labdeck.rule_runs WHERE id = $1 AND attempt = $2 AND {allowed}"
    return bool(await connection.fetchval(f"{select} FOR NO KEY UPDATE", run.id, run.attempt))


async def record_report(
    connection: Connection,
    run: RuleRun,
    report: Report,
    sample: tuple[Violation, ...],
    keep_seconds: float,
) -> None:
    await connection.execute(
        """
        UPDATE labdeck.rule_runs
        SET report = $2, sample = $3, sample_expires_at = now() + make_interval(secs => $4)
        WHERE id = $1
        """,
        run.id,
        as_json(SECRETS.value(msgspec.to_builtins(report))),
        as_json(masked(sample) or None),
        keep_seconds,
    )


async def end(
    connection: Connection,
    run: RuleRun,
    state: RunState,
    failure: RunFailure | None = None,
    message: str | None = None,
) -> None:
    """End an attempt that the caller holds, and its pending handoffs with it."""
    current = await _reread(connection, run.id)
    may_retry = failure in PASSING_FAILURES and run.attempt < MAX_ATTEMPTS
    if may_retry and current.cancel_requested:
        state, failure, message, may_retry = "cancelled", "cancelled", "it was cancelled", False
    final = state != "commit_unknown" and not may_retry
    # An object may yet land, and the next attempt can use it. A table that rolled back cannot.
    await connection.execute(
        """
        UPDATE labdeck.artifacts
        SET state = CASE WHEN $2 AND attempt = $5 THEN 'ready' ELSE 'failed' END
        WHERE run = $1 AND state = 'pending' AND ($3 OR $4 AND medium = 'table')
        """,
        *(run.id, state == "succeeded" or failure == "rules", final, may_retry, run.attempt),
    )
    message = message and safe_text(SECRETS.text(message))
    ended = msgspec.structs.replace(current, state=state, failure=failure, message=message)
    await connection.execute(
        """
        UPDATE labdeck.rule_runs SET state = $2, final = $3, failure = $4, message = $5,
            evidence_digest = $6, finished_at = now(), phase = 'ended', rss = NULL
        WHERE id = $1
        """,
        *(run.id, state, final, failure, message, digest_of(*ended.evidence)),
    )


async def close_for_good(ledger: Ledger, run: RuleRun) -> None:
    """Cancel a run that is between attempts."""
    async with ledger.transaction() as connection:
        if await connection.fetchval(
            """
            SELECT true FROM labdeck.rule_runs
            WHERE id = $1 AND state = 'failed' AND NOT final FOR NO KEY UPDATE
            """,
            run.id,
        ):
            await end(connection, run, "cancelled", "cancelled", "it was cancelled")


async def forget_samples(ledger: Ledger, scope: Scope, limit: int) -> int:
    forgotten = await ledger.values(
        f"""
        UPDATE labdeck.rule_runs SET sample = NULL WHERE id IN (
            SELECT id FROM labdeck.rule_runs
            WHERE {_IN_SCOPE} AND sample IS NOT NULL AND sample_expires_at < now()
            LIMIT $3 FOR NO KEY UPDATE SKIP LOCKED
        ) RETURNING id
        """,
        *scope,
        limit,
    )
    return len(forgotten)


async def _reread(connection: Connection, run_id: str) -> RuleRun:
    return (await records(connection, RuleRun, f"{_WHOLE} WHERE id = $1", run_id))[0]
