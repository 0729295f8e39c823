"""Which key is which command. `[console.keys]` remaps them."""

import re
from collections.abc import Mapping

from console.base.errors import BadInput
from screens.shell.commands import COMMANDS

_NAMED_KEY = re.compile(
    r"((ctrl|alt|shift)\+)*(up|down|left|right|home|end|pageup|pagedown|enter|escape|tab|space"
    r"|backspace|delete|insert|f[1-9]|f1[0-2])|((ctrl|alt)\+)+[a-z]"
)
_SHORT_NAMES = {"escape": "esc", "pagedown": "pgdn", "pageup": "pgup"}


class Keymap:
    """One key means one command in every view, so that a remapped key holds no surprise.

    A command whose key the user has taken stays in the palette, so a new one spoils no config.
    """

    def __init__(self, remapped: Mapping[str, str], source: str = "[console.keys]") -> None:
        if unknown := remapped.keys() - COMMANDS.keys():
            raise BadInput(
                f"{source}: no command {min(unknown)!r}; the commands are {', '.join(COMMANDS)}"
            )
        chosen = {name: _parse(keys, f"{source}: {name}") for name, keys in remapped.items()}
        taken = {key for keys in chosen.values() for key in keys}
        self._keys = {
            name: chosen.get(name, [key for key in command.keys.split() if key not in taken])
            for name, command in COMMANDS.items()
        }
        self._commands: dict[str, str] = {}
        for name, keys in self._keys.items():
            for key in keys:
                if self._commands.setdefault(key, name) != name:
                    raise BadInput(f"{source}: {key!r} is both {self._commands[key]} and {name}")

    def command(self, key: str, character: str | None) -> str | None:
        """The command of a key press, which terminals report by name, by character or both."""
        typed = character if character and "ctrl+" not in key and "alt+" not in key else ""
        return self._commands.get(key) or self._commands.get(typed)

    def keys(self, name: str) -> list[str]:
        return [_SHORT_NAMES.get(key, key) for key in self._keys[name]]

    def key(self, name: str) -> str:
        """The key to name in a hint; the palette's words for a command that has none."""
        return next(iter(self.keys(name)), f":{COMMANDS[name].label}")


def _parse(typed: str, source: str) -> list[str]:
    keys = []
    for word in typed.split():
        for key in [word] if len(word) == 1 else filter(None, word.split(",")):
            name = key if len(key) == 1 else {"esc": "escape"}.get(key.lower(), key.lower())
            if len(name) > 1 and not _NAMED_KEY.fullmatch(name):
                raise BadInput(
                    f"{source}: {key!r} is not a key; write a character, or a name such as "
                    "f5, pagedown or ctrl+r"
                )
            keys.append(name)
    return keys
