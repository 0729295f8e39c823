"""The `labdeck` entry point: the commands of `console.cli`, and the interactive ones."""

from console.cli.main import labdeck_group, run_group

INTERACTIVE = {
    "demo": "screens.entry.demo",
    "top": "screens.entry.top",
    "replay": "screens.entry.lab",
}


def main() -> None:
    run_group(labdeck_group(INTERACTIVE, default="screens.entry.lab:lab"))


if __name__ == "__main__":
    main()
