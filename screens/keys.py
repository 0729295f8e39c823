"""Every command of the console and its keys, as data. `[console.keys]` remaps them."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from console.base.errors import BadInput

Needs = Literal["", "lab", "write", "remote", "replay", "hosts"]


class Command(NamedTuple):
    name: str
    keys: str
    """Characters or key names, with spaces between."""
    label: str
    help: str
    needs: Needs = ""


GROUPS: dict[str, tuple[Command, ...]] = {
    "Views": (
        Command("overview", "1", "Overview", "Slots, runs and workers at a glance"),
        Command("sessions", "2", "Sessions", "Connections, their transactions and processes"),
        Command("workers", "3", "Workers", "Process trees with their CPU and memory"),
        Command("runs", "4", "Runs", "Runs, their cases, logs and bundles"),
        Command("candidates", "5", "Candidates", "Frozen builds", "lab"),
        Command("history", "6", "History", "Who held which slot, and why", "lab"),
        Command("rules", "7", "Rules", "Rule workers and their past runs"),
        Command("hosts", "0", "Hosts", "Every lab of this console", "hosts"),
        Command("next_host", "h", "next host", "Switch to the next lab", "hosts"),
        Command("messages", "m", "messages", "All notices of this console, in full"),
        Command("help", "?", "help", "This list"),
    ),
    "Moving": (
        Command("down", "j down", "down", "Next row"),
        Command("up", "k up", "up", "Previous row"),
        Command("page_down", "pagedown ctrl+f", "page down", "Next page"),
        Command("page_up", "pageup", "page up", "Previous page"),
        Command("first", "g home", "first", "First row"),
        Command("last", "G end", "last", "Last row; in a log, follow it"),
        Command("next_pane", "tab", "pane", "Next pane"),
        Command("previous_pane", "shift+tab", "previous pane", "Previous pane"),
        Command("detail", "enter", "open", "Open the selected row"),
        Command("back", "escape", "back", "Clear the filter, else go back"),
        Command("close", "q", "quit", "Go back; from a main view, quit"),
        Command("quit", "ctrl+c", "quit", "Quit. Runs and actions go on"),
    ),
    "Looking": (
        Command("filter", "/", "filter", "Filter by word, !word, column:word or column>number"),
        Command("sort", "s", "sort", "Sort by the next column"),
        Command("reverse", "d", "direction", "Reverse the order"),
        Command("idle", "i", "idle", "Hide or show idle sessions"),
        Command("pause", "p space", "pause", "Pause or resume"),
        Command("log", "l", "log", "Follow the run's log", "lab"),
        Command("files", "b", "bundle", "List the bundle's files", "lab"),
        Command("copy", "y", "copy", "Copy the selection through the terminal"),
        Command("save", "w", "save", "Write the selection to a file"),
        Command("theme", "ctrl+t", "theme", "Switch between dark and light"),
        Command("palette", ": ctrl+p", "commands", "Find a command by name"),
    ),
    "Acting": (
        Command("acquire", "a", "acquire", "Lease a slot, or queue for one", "write"),
        Command("renew", "n", "renew", "Renew your lease", "write"),
        Command("sql", "c", "sql", "Open the SQL client on a slot that you hold", "write"),
        Command("freeze", "f", "freeze", "Freeze a project as a candidate", "write"),
        Command("run", "r", "run", "Start a suite", "write"),
        Command("verify", "v", "verify", "Recheck a bundle", "lab"),
        Command("archive", "z", "archive", "Write a bundle's published form", "write"),
        Command("report", "e", "report", "Write a bundle's HTML report", "lab"),
        Command("fetch", "o", "copy home", "Copy a remote bundle to this machine", "remote"),
        Command("start_servers", "u", "start servers", "Start a slot's servers", "write"),
        Command("release", "R", "release", "End a lease once its slot is idle", "write"),
        Command("takeover", "T", "take over", "Move someone's lease to you", "write"),
        Command("clear", "C", "clear", "Lift a quarantine", "write"),
        Command("stop", "X", "stop", "Stop a run", "write"),
        Command("stop_servers", "D", "stop servers", "Stop or crash a slot's servers", "write"),
    ),
    "Replay": (
        Command("step_back", "[", "back", "One snapshot back", "replay"),
        Command("step", "]", "step", "One snapshot on", "replay"),
        Command("previous_event", "{", "previous event", "Jump to the previous event", "replay"),
        Command("next_event", "}", "event", "Jump to the next event", "replay"),
        Command("slower", "-", "slower", "Play at half the speed", "replay"),
        Command("faster", "+ =", "faster", "Play at twice the speed", "replay"),
        Command("seek", "t", "seek", "Go to a time", "replay"),
    ),
}
COMMANDS = {command.name: command for group in GROUPS.values() for command in group}

_NAMED_KEY = re.compile(
    r"((ctrl|alt|shift)\+)*(up|down|left|right|home|end|pageup|pagedown|enter|escape|tab|space"
    r"|backspace|delete|insert|f[1-9]|f1[0-2])|((ctrl|alt)\+)+[a-z]"
)
_SHORT_NAMES = {"escape": "esc", "pagedown": "pgdn", "pageup": "pgup"}


class Keymap:
    """One key means one command in every view, so that a remapped key holds no surprise."""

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
            if not keys and name not in chosen:
                raise BadInput(
                    f"{source}: {COMMANDS[name].keys!r} is the key of {name}; "
                    f'give {name} another key, or none with {name} = ""'
                )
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
