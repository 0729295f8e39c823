"""The `labdeck` entry point: the commands of `console.cli`, and the interactive ones."""

import sys

INTERACTIVE = {
    "demo": "screens.entry.demo",
    "top": "screens.entry.top",
    "replay": "screens.entry.lab",
}


def main() -> None:
    words = sys.argv[1:]
    if words[:1] in (["run"], ["rerun"]) and not any(it.startswith("--host") for it in words):
        from console.lab.actions.callee import start_supervisor_ahead

        start_supervisor_ahead()
    from console.cli.main import labdeck_group, run_group

    run_group(labdeck_group(INTERACTIVE, default="screens.entry.lab:lab"))


if __name__ == "__main__":
    main()
