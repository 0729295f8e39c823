"""What an operation works with: what was on screen at the key press, dialogs, and the lab."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from console.base.errors import LabError, Refused, as_lab_error
from console.lab.actions.registry import Request, request_named
from console.watch.origins.origin import Origin
from console.watch.snapshot import Snapshot
from screens.shell.commands import OnSlot
from screens.shell.forms import ALL, YES, Answers, Form
from screens.shell.notices import Notifier
from screens.shell.tab import Tab

if TYPE_CHECKING:
    from console.runs.options import SuiteForm

R = TypeVar("R")


class _Cancelled(Exception):
    """The operator closed a dialog."""


@dataclass
class Memory:
    """What was typed before, to offer again."""

    values: dict[tuple[str, str], str] = field(default_factory=dict)
    failed: tuple[str, Answers] = ("", {})
    """The title and answers of the last form whose action failed."""
    suites: "dict[Origin, dict[str, SuiteForm]]" = field(default_factory=dict)


class Operator:
    def __init__(self, tab: Tab, notifier: Notifier, memory: Memory) -> None:
        self.tab, self.window, self.memory = tab, notifier.window, memory
        self.tell, self.activity = notifier.tell, notifier.activity
        self.origin, self.keys = tab.feed.origin, tab.keys
        # Taken now: a prompt must name, and an action end, the lease that the operator saw.
        self.subject = tab.view.subject()
        self._frame = tab.frame
        self._notifier = notifier
        self._given_up = False
        self._answered: tuple[str, Answers] | None = None

    @property
    def snapshot(self) -> Snapshot:
        if self._frame is None:
            raise Refused("no snapshot of this lab has arrived yet")
        return self._frame.snapshot

    def begin(self, operation: Callable[["Operator"], Coroutine[Any, Any, None]]) -> None:
        self.window.hold_keys(self._give_up)
        self.window.spawn(self._carry_out(operation))

    async def _carry_out(
        self, operation: Callable[["Operator"], Coroutine[Any, Any, None]]
    ) -> None:
        try:
            if not self._given_up:
                await operation(self)
            self._release_keys(keep=True)
        except _Cancelled:
            pass
        except (LabError, OSError) as error:
            self.memory.failed = self._answered or self.memory.failed
            self.tell(str(as_lab_error(error)), "bad")
        finally:
            self._release_keys(keep=False)
        self.window.redraw()

    def _give_up(self) -> None:
        self._given_up = True

    def _release_keys(self, *, keep: bool) -> None:
        self.window.release_keys(self._give_up, keep=keep)

    async def _complete(self, place: str, typed: str) -> str:
        from console.lab import paths

        if place == "here" or not self.origin.is_remote:
            return await asyncio.to_thread(paths.completed, typed)
        with suppress(LabError):
            return await self.origin.call(paths.complete_path.request(typed=typed))
        return typed

    async def ask(self, form: Form) -> Answers:
        """After a failure, the same form opens with all that was typed into it."""
        if self._given_up:
            raise _Cancelled
        failed_title, failed = self.memory.failed
        title, kind = self._notifier.where + form.title, self._notifier.where + form.verb
        fields = []
        for each in form.fields:
            earlier = self.memory.values.get((kind, each.name)) if each.remember else None
            earlier = failed.get(each.name) if failed_title == title else earlier
            if each.path:
                each = each._replace(complete=partial(self._complete, each.path))
            fields.append(each if earlier is None else each._replace(value=earlier))
        answers = await self.window.ask(form._replace(title=title, fields=fields))
        if answers is None:
            raise _Cancelled
        if form.leads_on:
            self.window.hold_keys(self._give_up)
        self.memory.values.update({(kind, name): value for name, value in answers.items()})
        self.memory.failed, self._answered = ("", {}), (title, answers)
        return answers

    def selected_slot(self) -> str:
        if self.subject.slot is None:
            raise Refused(f"Select a slot first, in the overview ({self.keys.key('overview')}).")
        return self.subject.slot

    async def act_on_slot(self, handler: OnSlot) -> None:
        """An empty answer, or `both`, leaves its argument to the action's default."""
        slot = self.selected_slot()
        form = handler.form._replace(title=handler.form.title.format(slot))
        answers, arguments = await self.ask(form), dict[str, object](slot=slot)
        for each in form.fields:
            if (typed := answers[each.name]) not in ("", ALL if each.choices else ""):
                arguments[each.name] = typed == YES if YES in each.choices else typed
        self.tell(str(await self.perform(form.title, request_named(handler.action, arguments))))

    async def perform(self, label: str, request: Request[R]) -> R:
        """Call an action, with its progress on screen until it ends."""
        if self._given_up:
            raise _Cancelled
        if request.action.writes:
            self._release_keys(keep=True)
        with self.activity(label) as on_progress:
            try:
                return await self.origin.call(request, on_progress)
            finally:
                self.tab.after_action()
