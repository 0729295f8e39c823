"""The command that makes a candidate."""

from pathlib import Path

import click

from console.base.text import format_bytes
from console.cli.common import PATH, Invocation, command
from console.lab.candidates.freeze import freeze as freeze_repo
from console.lab.candidates.freeze import summary_of
from console.lab.candidates.selection import left_out_text


@command("freeze")
@click.option("--repo", type=PATH, default=".", metavar="DIR", help="The project. Default: here.")
@click.option("--output", type=PATH, metavar="DIR", help="A new folder. Default: a dated one.")
@click.option(
    "--classpath",
    type=PATH,
    multiple=True,
    metavar="PATH...",
    help="Jars and class folders that are built already. No build is run.",
)
def freeze(cli: Invocation, repo: Path, output: Path | None, classpath: tuple[Path, ...]) -> None:
    """Make a read-only, hashed copy of a folder. A Maven, Gradle or sbt project is built too."""
    frozen = cli.call(freeze_repo.request(repo=repo, output=output, classpath=classpath))
    size = f"{summary_of(frozen)}, {format_bytes(frozen.size)}"
    done = f"Froze source {frozen.source_sha256[:12]} ({size}) as {frozen.path}"
    left_out = f"\nLeft out: {left_out_text(frozen.left_out)}" if frozen.left_out else ""
    cli.show(frozen, done + left_out)
