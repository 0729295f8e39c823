"""`labdeck rules draft`, `check` and `try`."""

import json
from pathlib import Path
from typing import Any, get_args

import click
from msgspec.structs import asdict

from console.base.documents import convert
from console.base.errors import BadInput
from console.base.files import expanded
from console.base.text import counted
from console.cli.common import DURATION, PATH, Invocation, command, table
from console.evidence.verdict import EXIT_CODES
from console.rules import authoring
from console.rules.limits import Limits
from console.rules.plans.compiled import json_schema
from console.rules.plans.format import Quoting

_DEFAULTS = Limits()


@command("draft")
@click.argument("source")
@click.option("--name", help="Of the plan and its dataset. Default: SOURCE's.")
@click.option("--output", type=PATH, metavar="DIR", help="Default: the rules folder, else here.")
@click.option("--encoding", metavar="NAME", help="Of a CSV file, such as cp1252. Default: UTF-8.")
@click.option("--quoting", type=click.Choice(get_args(Quoting)), help="Of a CSV file.")
def draft(cli: Invocation, **options: Any) -> None:
    """Write a plan and an example for SOURCE: a bound dataset, a file, a glob or a folder."""
    done = cli.call(authoring.draft_plan.request(**options))
    nulls = f", with {', '.join(done.null_words)} as NULL" if done.null_words else ""
    parts = (
        f"Read {counted(done.rows, 'row')}{nulls}.",
        table(("column", "type"), list(done.columns.items())),
        "\n".join(done.findings),
        f"wrote {done.plan}\nwrote {done.examples}",
    )
    cli.show(done, "\n\n".join(filter(None, parts)))


@command("check")
@click.argument("plan", type=PATH, required=False)
@click.option("--schema", is_flag=True, help="Print the JSON Schema of plans, for an editor.")
def check(cli: Invocation, plan: Path | None, schema: bool) -> None:
    """Check a plan without reading any row, and show its output's columns."""
    if schema == (plan is not None):
        raise BadInput("give either a plan file or --schema")
    if plan is None:
        cli.show(json_schema(), json.dumps(json_schema(), indent=2))
        return
    checked = cli.call(authoring.check_plan.request(plan=plan))
    steps, reads = counted(checked.steps, "step"), ", ".join(checked.datasets)
    columns = table(("output column", "type"), list(checked.output.items()))
    cli.show(checked, f"{checked.name} is valid: {steps}, reading {reads}\n\n{columns}")


@command("try")
@click.argument("plan", type=PATH)
@click.option("--data", multiple=True, metavar="NAME=FILE...", help="Default: as the config binds.")
@click.option("--output", type=PATH, required=True, metavar="DIR", help="Where the results go.")
@click.option("--memory-mib", default=_DEFAULTS.memory_mib, show_default=True, help="Memory limit.")
@click.option("--timeout", type=DURATION, default=_DEFAULTS.timeout_seconds, help="Default: 1h.")
@click.option("--threads", default=_DEFAULTS.threads, show_default=True, help="Polars threads.")
def try_plan(
    cli: Invocation,
    plan: Path,
    data: tuple[str, ...],
    output: Path,
    memory_mib: int,
    timeout: float,
    threads: int,
) -> int:
    """Run a plan on files or bound datasets. It registers nothing."""
    chosen = {"memory_mib": memory_mib, "timeout_seconds": timeout, "threads": threads}
    limits = convert(chosen, Limits, "the options")
    files = _files(data)
    trial = cli.call(
        authoring.try_plan.request(plan=plan, data=files, output=output, limits=limits)
    )
    cli.show(trial, _described(trial))
    return EXIT_CODES[trial.verdict]


def _files(bindings: tuple[str, ...]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for binding in bindings:
        name, _, file = binding.partition("=")
        if not name or not file:
            raise BadInput(f"--data {binding}: write it as NAME=FILE")
        if name in files:
            raise BadInput(f"--data names {name!r} twice")
        files[name] = expanded(file)
    return files


def _described(trial: authoring.Trial) -> str:
    parts: list[str] = [trial.verdict]
    if trial.counts:
        parts[0] += ": " + ", ".join(f"{it} {name}" for name, it in asdict(trial.counts).items())
    if trial.rules:
        rows = [(rule.name, rule.on_fail, rule.checked, rule.failed) for rule in trial.rules]
        parts.append(table(("rule", "on fail", "checked", "failed"), rows))
    parts.append("\n".join(trial.findings))
    parts.append("\n".join(f"wrote {it.path}" for it in (trial.output, trial.quarantine) if it))
    return "\n\n".join(part for part in parts if part)
