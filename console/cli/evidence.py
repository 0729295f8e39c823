"""Commands that check, publish, show and compare bundles."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from console import suite_actions
from console.base.text import counted, safe_text, shortened
from console.cli.common import PATH, Invocation, command, table
from console.evidence.results import Change, Difference, Timing
from console.evidence.verdict import EXIT_CODES

_bundle = click.argument("bundle", type=PATH)


@command("verify")
@_bundle
def verify(cli: Invocation, bundle: Path) -> int:
    """Recheck a bundle's digests and verdict, offline."""
    found = cli.call(suite_actions.verify.request(bundle=bundle))
    lines = [f"{found.verdict}: {found.bundle}", *_indented(found.findings)]
    if found.uncovered:
        lines.append(f"No digest covers {counted(len(found.uncovered), 'file')}:")
        lines += _indented(found.uncovered)
    cli.show(found, "\n".join(lines))
    return EXIT_CODES[found.verdict]


@command("archive")
@click.argument("bundles", type=PATH, nargs=-1, required=True, metavar="BUNDLE...")
@click.option("--output", type=PATH, metavar="DIR", help="A new folder. Default: a dated one.")
@click.option(
    "--candidate",
    type=PATH,
    metavar="FILE",
    help="A batch bundle's candidate.json, if not beside it.",
)
@click.option(
    "--platform-status",
    type=click.Choice(list(EXIT_CODES)),
    help="Your verdict on the whole platform under test, for the summary.",
)
def archive(cli: Invocation, **options: Any) -> None:
    """Write the published form of bundles, unless it would hold a secret."""
    done = cli.call(suite_actions.archive.request(**options))
    lines = [f"Published {done.output}", *_indented(done.files), f"Credentials: {done.scan}"]
    cli.show(done, "\n".join([*lines, *map(safe_text, done.notes)]))


@command("report")
@_bundle
@click.option(
    "--output", type=PATH, metavar="FILE", help="Default: BUNDLE.html, beside the bundle."
)
def report(cli: Invocation, bundle: Path, output: Path | None) -> None:
    """Write one self-contained HTML page for a bundle."""
    done = cli.call(suite_actions.report.request(bundle=bundle, output=output))
    cli.show(done, done.report)


@command("diff")
@click.argument("before", type=PATH)
@click.argument("after", type=PATH)
@click.option("--patch", is_flag=True, help="Print only the patch between their sources.")
def diff(cli: Invocation, before: Path, after: Path, patch: bool) -> None:
    """Show what changed from one bundle to another."""
    found = cli.call(suite_actions.diff.request(before=before, after=after, patch=patch))
    if not patch or cli.as_json:
        cli.show(found, "\n\n".join(_sections(found)))
    elif sys.stdout.isatty():
        cli.show(found, (found.patch or "").expandtabs(4).removesuffix("\n"))
    else:  # For `git apply`, which needs every byte.
        sys.stdout.write(found.patch or "")


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"  {safe_text(line)}" for line in lines]


def _sections(found: Difference) -> Iterator[str]:
    yield "\n".join(
        f"{name}  {side.bundle}: {side.verdict}" + ("" if side.intact else " (files have changed)")
        for name, side in (("Before", found.before), ("After ", found.after))
    )
    for title, changes, width in (
        *([("Cells", found.cells, None)] if found.cells else []),
        ("Verdicts", found.verdicts, None),
        *([("Tests", found.tests, 60)] if found.tests else []),
        *([("Heaps", found.heaps, None)] if found.heaps else []),
        ("Candidate", found.candidate, 12),
        ("Sources", found.sources, 12),
        ("Environment", found.environment, None),
        ("Options", found.options, None),
    ):
        if changes:
            yield table([title, "Before", "After"], [_row(change, width) for change in changes])
        else:
            yield f"{title}: " + ("changed, but not listed in both" if changes is None else "same")
    if found.timings:
        yield table(["Timings", "Before", "After", "Change"], list(map(_timing, found.timings)))


def _row(change: Change, width: int | None) -> list[str | None]:
    sides = change.before, change.after
    return [change.name, *(shortened(it, width + 1) if it and width else it for it in sides)]


def _timing(timing: Timing) -> list[str | None]:
    before, after = timing.before_seconds, timing.after_seconds
    shown = [None if seconds is None else f"{seconds:.1f}s" for seconds in (before, after)]
    change = None if before is None or after is None else f"{after - before:+.1f}s"
    return [timing.name, *shown, change]
