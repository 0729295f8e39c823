"""`labdeck demo`."""

from pathlib import Path

from console.cli.demo import demo_command


async def _open_console(config: Path) -> None:
    from console import wiring
    from console.lab.context import Lab
    from screens.launch import show

    lab = Lab(config)
    await show([wiring.local_origin(lab)], lab)


demo = demo_command(_open_console)
