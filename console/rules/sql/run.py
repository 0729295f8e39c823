"""Runs a plan's statements inside the caller's transaction."""

from collections.abc import Mapping
from typing import Literal

import asyncpg

from console.base.errors import BadInput
from console.rules.plans.compiled import CompiledPlan
from console.rules.plans.tally import (
    RulesBroken,
    Tally,
    faults,
    notes,
    repeated_lookup_keys,
    sum_overflow,
    unfit_lookup_values,
)
from console.rules.sources.datasets import Table
from console.rules.sources.matching import typed_columns
from console.rules.sources.postgres_tables import Described, checked_order, describe, quoted
from console.rules.sql.statements import Statements
from console.rules.sql.terms import Inexact
from probes.postgres import Connection
from probes.records import Record

__all__ = ["Inexact", "SqlOutcome", "run_in_sql"]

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
    """Create the two tables, each named by schema and name, or leave nothing behind.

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
    await connection.execute(f"{'ROLLBACK TO' if outcome.failure else 'RELEASE'} labdeck_plan")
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
    statements = await _statements(connection, compiled, tables)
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
    remarks = tuple(notes(compiled.plan, tally))
    if broken := faults(compiled.plan, tally):
        return SqlOutcome("rules", (*broken, *remarks), tally)
    try:
        created = await connection.execute(make_output)
    except asyncpg.NumericValueOutOfRangeError as error:
        raise sum_overflow(compiled.closing_stages[0].label) from error
    setting_aside = f"CREATE TABLE {quarantine} AS {statements.quarantined(_MARKED)}"
    await connection.execute(setting_aside, names)
    await connection.execute(f"DROP TABLE {_MARKED}")
    return SqlOutcome(None, remarks, tally, int(created.split()[-1]), tally.counts.quarantined)


async def _statements(
    connection: Connection, compiled: CompiledPlan, tables: Mapping[str, Table]
) -> Statements:
    main = compiled.plan.input
    described: dict[str, Described] = {}
    for reader in compiled.readers:
        name = reader.dataset
        try:
            described[name] = await describe(connection, tables[name])
            typed_columns(reader.columns, described[name].columns)
            if reader is main:
                order = await checked_order(connection, tables[name], described[name])
        except BadInput as error:
            raise BadInput(f"dataset {name} (table {tables[name].table}): {error}") from error
    return Statements(compiled, described, order)


async def _check_lookups(connection: Connection, statements: Statements) -> None:
    for check in statements.lookup_checks:
        ((*unfit, repeats),) = await connection.fetch(check.statement)
        for (name, column), count in zip(check.step.columns.items(), unfit, strict=True):
            if count:
                raise unfit_lookup_values(check.stage.label, name, column, count)
        if repeats:
            raise repeated_lookup_keys(check.stage.label, repeats)
