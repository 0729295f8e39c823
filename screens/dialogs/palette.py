"""The commands of Textual's palette."""

from collections.abc import Callable, Sequence
from functools import partial

from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content

from screens.shell.commands import COMMANDS
from screens.shell.keymap import Keymap


def provider(names: Sequence[str], keys: Keymap, run: Callable[[str], None]) -> type[Provider]:
    def shown(name: str, label: Content) -> Content:
        padding = " " * max(1, 16 - label.cell_length)
        key = next(iter(keys.keys(name)), "")
        return Content.assemble(
            label, padding, (f"{key:<10}", "bold $primary"), (COMMANDS[name].help, "$text-muted")
        )

    class Commands(Provider):
        async def discover(self) -> Hits:
            for name in names:
                yield DiscoveryHit(shown(name, Content(_words(name))), partial(run, name))

        async def search(self, query: str) -> Hits:
            matcher = self.matcher(query)
            for name in names:
                in_help = query.lower() in COMMANDS[name].help.lower()
                if score := matcher.match(_words(name)) or 0.01 * in_help:
                    label = matcher.highlight(_words(name))
                    yield Hit(score, shown(name, label), partial(run, name))

    return Commands


def _words(name: str) -> str:
    return name.replace("_", " ")
