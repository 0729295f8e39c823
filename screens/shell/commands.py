"""The one table of the console's commands: each one's keys, handler and needs.

A handler is named, and imported at its first use, since its modules would slow the first screen.
"""

import pkgutil
from typing import Any, Literal, NamedTuple

from screens.shell.forms import ALL, NO, YES, Field, Form

Needs = Literal["", "lab", "write", "remote", "replay", "hosts"]


class Opens(NamedTuple):
    """A main view, as `module:Class` under `screens.views`."""

    view: str

    def load(self) -> Any:
        return pkgutil.resolve_name(f"screens.views.{self.view}")


class Runs(NamedTuple):
    """The function that has the command's name, in this module of `screens.operations`."""

    module: str

    def load(self, name: str) -> Any:
        return pkgutil.resolve_name(f"screens.operations.{self.module}:{name}")


class OnSlot(NamedTuple):
    """An action on the selected slot. The form's fields are its other arguments."""

    action: str
    form: Form
    """`{}` in its title is the slot."""


class Command(NamedTuple):
    name: str
    keys: str
    """Characters or key names, with spaces between."""
    label: str
    help: str
    handler: Opens | Runs | OnSlot | None = None
    """None: the controller's own method `on_NAME`."""
    needs: Needs = ""
    """`write` is not offered when read-only."""


_ROLE = Field("role", "Servers", choices=(ALL, "source", "state"))
_CRASH = Field("crash", "Crash", NO, "Kill them, with no clean shutdown.", (NO, YES))
_START_SERVERS = OnSlot(
    "servers.start_servers", Form("Start the servers of slot {}", "start", "", [_ROLE])
)
_GOES_DOWN = "Their sessions end, and the slot is down until they are started again."
_STOP_SERVERS = OnSlot(
    "servers.stop_servers",
    Form("Stop the servers of slot {}", "stop", _GOES_DOWN, [_ROLE, _CRASH], True),
)


# fmt: off
GROUPS: dict[str, tuple[Command, ...]] = {
    "Views": (
        Command("overview", "1", "Overview", "Slots, runs and workers at a glance",
                Opens("overview:OverviewView")),
        Command("sessions", "2", "Sessions", "Connections, their transactions and processes",
                Opens("sessions:SessionsView")),
        Command("workers", "3", "Workers", "Process trees with their CPU and memory",
                Opens("workers:WorkersView")),
        Command("runs", "4", "Runs", "Runs, their cases, logs and bundles",
                Opens("runs.listing:RunsView")),
        Command("candidates", "5", "Candidates", "Frozen builds",
                Opens("candidates:CandidatesView"), "lab"),
        Command("history", "6", "History", "Who held which slot, and why",
                Opens("history:HistoryView"), "lab"),
        Command("rules", "7", "Rules", "Rule workers and their past runs",
                Opens("rules.listing:RulesView")),
        Command("server", "8", "server", "A server's connections, top statements and replicas",
                Runs("sessions")),
        Command("hosts", "0", "Hosts", "Every lab of this console", needs="hosts"),
        Command("next_host", "h", "next host", "Switch to the next lab", needs="hosts"),
        Command("messages", "m", "messages", "All notices of this console, in full"),
        Command("help", "?", "help", "This list"),
    ),
    "Moving": (
        Command("down", "j down", "down", "Next row"),
        Command("up", "k up", "up", "Previous row"),
        Command("left", "left", "left", "In a sweep's matrix, the previous fault"),
        Command("right", "right", "right", "In a sweep's matrix, the next fault"),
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
        Command("suspend", "ctrl+z", "suspend", "Go to the shell, until `fg`"),
    ),
    "Looking": (
        Command("filter", "/", "filter", "Filter by word, !word, column:word or column>number"),
        Command("next_match", ".", "next match", "In a log or text, the next match of the search"),
        Command("previous_match", ",", "previous match", "The previous match"),
        Command("sort", "s", "sort", "Sort by the next column"),
        Command("reverse", "d", "direction", "Reverse the order"),
        Command("idle", "i", "idle", "Hide or show idle sessions"),
        Command("group", "x", "group", "Group connections by process, run, user or application",
                Runs("sessions")),
        Command("pause", "p space", "pause", "Pause or resume"),
        Command("log", "l", "log", "Follow the run's log", Runs("runs"), "lab"),
        Command("files", "b", "bundle", "List the bundle's files", Runs("bundles"), "lab"),
        Command("drift", "F", "drift", "How a slot differs from its baseline, and its checkpoints",
                Runs("checkpoints"), "lab"),
        Command("compare_tables", "Q", "compare tables", "Check a slot's table against its copy",
                Runs("tables"), "lab"),
        Command("replay", "P", "replay", "Replay a run, from just before its case failed",
                Runs("causes"), "lab"),
        Command("mark", "M", "mark", "Mark a run to compare, or take its mark away",
                Runs("comparing"), "lab"),
        Command("compare", "V", "compare", "Compare the marked runs, or a run with the one before",
                Runs("comparing"), "lab"),
        Command("copy", "y", "copy", "Copy the selection through the terminal"),
        Command("save", "w", "save", "Write the selection to a file", Runs("saving")),
        Command("theme", "ctrl+t", "theme", "Switch between dark and light"),
        Command("palette", ": ctrl+p", "commands", "Find a command by name"),
    ),
    "Acting": (
        Command("acquire", "a", "acquire", "Lease a slot, or queue for one",
                Runs("leases"), "write"),
        Command("renew", "n", "renew", "Renew your lease", Runs("leases"), "write"),
        Command("sql", "c", "sql", "Open the SQL client on a slot that you hold",
                Runs("leases"), "write"),
        Command("freeze", "f", "freeze", "Freeze a project as a candidate", Runs("runs"), "write"),
        Command("run", "r", "run", "Start a suite", Runs("runs"), "write"),
        Command("rerun", "A", "rerun", "Run a run again, with your edits or as it was",
                Runs("rerunning"), "write"),
        Command("threads", "J", "threads", "Pause a JVM of yours for one thread dump",
                Runs("causes"), "write"),
        Command("verify", "v", "verify", "Recheck a bundle", Runs("bundles"), "lab"),
        Command("archive", "z", "archive", "Write a bundle's published form",
                Runs("bundles"), "write"),
        Command("report", "e", "report", "Write a bundle's HTML report", Runs("bundles"), "write"),
        Command("fetch", "o", "copy home", "Copy a remote bundle to this machine",
                Runs("bundles"), "remote"),
        Command("start_servers", "u", "start servers", "Start a slot's servers",
                _START_SERVERS, "write"),
        Command("release", "R", "release", "End a lease once its slot is idle",
                Runs("leases"), "write"),
        Command("takeover", "T", "take over", "Move someone's lease to you",
                Runs("leases"), "write"),
        Command("clear", "C", "clear", "Lift a quarantine", Runs("leases"), "write"),
        Command("kill", "K", "kill", "End a session or its statement, on a slot that you hold",
                Runs("sessions"), "write"),
        Command("stop", "X", "stop", "Stop a run", Runs("runs"), "write"),
        Command("stop_servers", "D", "stop servers", "Stop or crash a slot's servers",
                _STOP_SERVERS, "write"),
        Command("save_checkpoint", "S", "checkpoint", "Save a cold copy of a slot's data",
                Runs("checkpoints"), "write"),
        Command("reset", "B", "reset", "Put a slot back to a checkpoint",
                Runs("checkpoints"), "write"),
        Command("remove_checkpoint", "E", "remove checkpoint", "Remove a slot's checkpoints",
                Runs("checkpoints"), "write"),
        Command("prune", "Z", "prune", "Free the disk space that ended runs take",
                Runs("pruning"), "write"),
    ),
    "Replay": (
        Command("step_back", "[", "back", "One snapshot back", Runs("replay"), "replay"),
        Command("step", "]", "step", "One snapshot on", Runs("replay"), "replay"),
        Command("previous_event", "{", "previous event", "Jump to the previous event",
                Runs("replay"), "replay"),
        Command("next_event", "}", "event", "Jump to the next event", Runs("replay"), "replay"),
        Command("slower", "-", "slower", "Play at half the speed", Runs("replay"), "replay"),
        Command("faster", "+ =", "faster", "Play at twice the speed", Runs("replay"), "replay"),
        Command("seek", "t", "seek", "Go to a time", Runs("replay"), "replay"),
    ),
}
# fmt: on
COMMANDS = {command.name: command for group in GROUPS.values() for command in group}


MAIN_VIEWS = {name: it.handler for name, it in COMMANDS.items() if isinstance(it.handler, Opens)}
