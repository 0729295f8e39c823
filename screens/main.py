"""The `labdeck` entry point: the commands of `console.cli`, and the interactive ones."""

from console.cli.main import labdeck_group, run_group

INTERACTIVE = {name: f"screens.commands.{name}:{name}" for name in ("demo", "top", "replay")}


def main() -> None:
    run_group(labdeck_group(INTERACTIVE, default="screens.commands.lab:lab"))
