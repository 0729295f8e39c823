"""Runs a plan's statements inside the caller's transaction."""

from collections.abc import Mapping
from typing import Literal

import asyncpg
from msgspec.structs import replace

from console.base.errors import BadInput
from console.rules.plans.compiled import CompiledPlan
from console.rules.plans.tally import (
    RulesBroken,
    Tally,
    fatal_rules,
    faults,
    notes,
    repeated_lookup_keys,
    sum_overflow,
    unfit_lookup_values,
)
from console.rules.sources.datasets import Table
from console.rules.sources.matching import match
from console.rules.sources.postgres_tables import Described, RowsHidden, describe, order_of, quoted
from console.rules.sql.statements import Statements
from console.rules.sql.terms import Inexact
from probes.postgres.connection import Connection
from probes.records import Record

_MARKED = "pg_temp.labdeck_marked"
_BEYOND_THE_SERVER = (asyncpg.InvalidRegularExpressionError, asyncpg.ProgramLimitExceededError)


class SqlOutcome(Record):
    failure: Literal["rules", "input"] | None
    findings: tuple[str, ...] = ()
    tally: Tally | None = None
    output_rows: int = 0
    quarantine_rows: int = 0


async def run_in_sql(
    connection: Connection,
    compiled: CompiledPlan,
    tables: Mapping[str, Table],
    *,
    output: tuple[str, str],
    quarantine: tuple[str, str],
) -> SqlOutcome:
    """Create the two tables, each named by schema and name, or, if the run fails, at most the one
    with its offending rows.

    The transaction must be REPEATABLE READ, so that the checks hold for the rows that are used.
    Raises `Inexact` where only the worker gives the right result.
    """
    if not connection.is_in_transaction():
        raise AssertionError("a plan runs inside its caller's transaction")
    await connection.execute("SAVEPOINT labdeck_plan")
    try:
        outcome = await _run(connection, compiled, tables, quoted(*output), quoted(*quarantine))
    except RulesBroken as error:
        outcome = SqlOutcome("rules", (str(error),))
    except BadInput as error:
        outcome = SqlOutcome("input", (str(error),))
    except (Inexact, *_BEYOND_THE_SERVER) as error:
        await connection.execute("ROLLBACK TO labdeck_plan")
        if isinstance(error, Inexact):
            raise
        raise Inexact("the plan is past a limit of PostgreSQL's") from error
    undone = outcome.failure and not outcome.quarantine_rows
    await connection.execute(f"{'ROLLBACK TO' if undone else 'RELEASE'} labdeck_plan")
    return outcome


async def _run(
    connection: Connection,
    compiled: CompiledPlan,
    tables: Mapping[str, Table],
    output: str,
    quarantine: str,
) -> SqlOutcome:
    if connection.get_settings().server_encoding != "UTF8":
        raise Inexact("the database's encoding is not UTF8")
    statements, remarks = await _statements(connection, compiled, tables)
    make_output = f"CREATE TABLE {output} AS {statements.output(_MARKED)}"
    await _check_lookups(connection, statements)
    await connection.execute("SET LOCAL jit = off")  # Compiling so many expressions never pays.
    fates = f"CREATE TABLE {_MARKED} AS {statements.marked()}"
    await connection.execute(fates, *statements.arguments)
    if await connection.fetchval(statements.beyond_ascii(_MARKED)):
        raise Inexact("lower, upper and nfc match only on ASCII, and the rows hold other text")
    names = list(statements.rules)
    (sizes,) = await connection.fetch(statements.totals(_MARKED))
    sample = await connection.fetch(statements.sample(_MARKED), names)
    tally = statements.tally(tuple(sizes), map(tuple, sample))
    remarks += tuple(notes(compiled.plan, tally, {}))
    try:
        written = _rows_in(await connection.execute(make_output))
    except asyncpg.NumericValueOutOfRangeError as error:
        raise sum_overflow(compiled.closing_stages[0].label) from error
    offending = statements.quarantined(_MARKED, fatal_rules(compiled.plan, tally))
    aside = _rows_in(await connection.execute(f"CREATE TABLE {quarantine} AS {offending}", names))
    await connection.execute(f"DROP TABLE {_MARKED}")
    if broken := faults(compiled.plan, tally, written):
        await connection.execute(f"DROP TABLE {output}")
        return SqlOutcome("rules", (*broken, *remarks), tally, 0, aside)
    return SqlOutcome(None, remarks, tally, written, aside)


def _rows_in(status: str) -> int:
    return int(status.split()[-1])


async def _statements(
    connection: Connection, compiled: CompiledPlan, tables: Mapping[str, Table]
) -> tuple[Statements, tuple[str, ...]]:
    main = compiled.plan.input
    described: dict[str, Described] = {}
    for reader in compiled.readers:
        name = reader.dataset
        try:
            # This session's account is not the dataset's, so a policy may show it other rows.
            whole = replace(tables[name], accept_row_security=False)
            described[name] = await describe(connection, whole)
            stored = match(reader.columns, described[name].columns).names.values()
            if reader is main:
                order, remarks = await order_of(connection, whole, described[name], stored)
        except RowsHidden as error:
            raise Inexact(f"row-level security applies to the dataset {name!r}") from error
        except BadInput as error:
            raise BadInput(f"dataset {name} (table {tables[name].table}): {error}") from error
    statements = Statements(compiled, described, order)
    return statements, tuple(f"dataset {main.dataset}: {it}" for it in remarks)


async def _check_lookups(connection: Connection, statements: Statements) -> None:
    for check in statements.lookup_checks:
        ((*unfit, repeats),) = await connection.fetch(check.statement)
        for (name, column), count in zip(check.step.columns.items(), unfit, strict=True):
            if count:
                raise unfit_lookup_values(check.stage.label, name, column, count)
        if repeats:
            raise repeated_lookup_keys(check.stage.label, repeats)
