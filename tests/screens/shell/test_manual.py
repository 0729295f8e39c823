from pathlib import Path

from screens.shell.commands import COMMANDS


def test_the_manual_names_every_command():
    manual = (Path(__file__).parents[3] / "docs" / "console.md").read_text()
    assert [name for name in COMMANDS if f"`{name}`" not in manual] == []
