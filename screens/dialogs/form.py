"""The one dialog: it asks for a form's fields, or for a plain confirmation."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.suggester import Suggester
from textual.widget import Widget
from textual.widgets import Input, Static

from console.base.text import safe_text
from screens.shell.forms import Answers, Field, Form


def text_input(value: str, *, select: bool = True) -> Input:
    entry = Input(safe_text(value), compact=True, select_on_focus=select, max_length=8192)
    entry.cursor_blink = False
    return entry


class _Completer(Suggester):
    def __init__(self, complete: Callable[[str], Awaitable[str]]) -> None:
        super().__init__(use_cache=False, case_sensitive=True)
        self._complete = complete

    async def get_suggestion(self, value: str) -> str:
        return await self._complete(value)


def _entry(field: Field) -> "Input | Choice":
    if field.choices:
        return Choice(field.choices, field.value)
    entry = text_input(field.value)
    entry.suggester = _Completer(field.complete) if field.complete else None
    return entry


def _text(text: str, kind: str) -> Static:
    return Static(Content(safe_text(text, keep_lines=True)), classes=kind)


class Choice(Widget, can_focus=True):
    """One of a few words. Arrows and space step through them; a letter jumps to one."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right,space", "step(1)"),
        Binding("left", "step(-1)"),
    ]

    def __init__(self, choices: Sequence[str], value: str) -> None:
        super().__init__()
        self._choices = list(choices)
        self.value = value if value in choices else choices[0]

    def action_step(self, step: int) -> None:
        self.value = self._choices[(self._choices.index(self.value) + step) % len(self._choices)]
        self.refresh()

    def on_key(self, event: events.Key) -> None:
        start = self._choices.index(self.value) + 1
        for step, choice in enumerate(self._choices[start:] + self._choices[:start], 1):
            if event.character and choice.lower().startswith(event.character.lower()):
                self.action_step(step)
                return

    def render(self) -> Content:
        words = [
            (f"● {safe_text(choice)}  ", "bold")
            if choice == self.value
            else (f"○ {safe_text(choice)}  ", "$text-muted")
            for choice in self._choices
        ]
        if (all_of_them := Content.assemble(*words)).cell_length <= self.size.width:
            return all_of_them
        place = f"{self._choices.index(self.value) + 1} of {len(self._choices)}"
        return Content.assemble((f"‹ {safe_text(self.value)} › ", "bold"), (place, "$text-muted"))


class FormDialog(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "submit", priority=True),
        Binding("escape,ctrl+c", "cancel", priority=True),
        Binding("tab,down", "step(1)", priority=True),
        Binding("shift+tab,up", "step(-1)", priority=True),
        Binding("y", "confirm"),
        Binding("n", "decline"),
    ]

    def __init__(self, form: Form) -> None:
        super().__init__(classes="destructive" if form.destructive else "")
        self.form = form
        self.answered: asyncio.Future[Answers | None] = asyncio.Future()
        self._entries = list(map(_entry, form.fields))
        self._help = _text("", "help")

    def compose(self) -> ComposeResult:
        form = self.form
        label_width = max((len(field.label) for field in form.fields), default=0) + 4
        with Vertical(id="dialog"):
            yield _text(form.title, "title")
            with VerticalScroll(can_focus=False):
                if form.text:
                    yield _text(form.text, "text")
                for field, entry in zip(form.fields, self._entries, strict=True):
                    label = _text(field.label + " *" * field.required, "label")
                    label.styles.width = label_width
                    yield Horizontal(label, entry, classes="field")
            if form.fields:
                self._help.set_class(not any(field.help for field in form.fields), "unused")
                yield self._help
            keys = [("enter", form.verb), ("esc", "cancel")]
            keys += [("tab", "next field")] * (len(form.fields) > 1)
            keys += [("← →", "choose")] * any(field.choices for field in form.fields)
            keys += [("→", "complete")] * any(field.complete for field in form.fields)
            hints = (((key, "bold $primary"), f" {does}   ") for key, does in keys)
            yield Static(Content.assemble(*(part for hint in hints for part in hint)), id="keys")

    def on_mount(self) -> None:
        if self._entries:
            fields = self.form.fields
            self._enter(next((i for i, f in enumerate(fields) if f.required and not f.value), 0))

    def _enter(self, index: int, fault: str | None = None) -> None:
        self.set_focus(self._entries[index])
        for position, label in enumerate(self.query(".label")):
            label.set_class(position == index, "current")
        self._help.update(Content(safe_text(fault or self.form.fields[index].help)))
        self._help.set_class(bool(fault), "fault")

    def action_step(self, step: int) -> None:
        if isinstance(self.focused, Input | Choice):
            self._enter((self._entries.index(self.focused) + step) % len(self._entries))
        else:
            self.query_one(VerticalScroll).scroll_relative(y=step, animate=False)

    def action_submit(self) -> None:
        answers = {}
        for index, field in enumerate(self.form.fields):
            answers[field.name] = value = _answer(field, self._entries[index])
            if fault := field.fault(value):
                self._enter(index, fault)
                return
        self._close(answers)

    def action_cancel(self) -> None:
        self._close(None)

    def _close(self, answers: Answers | None) -> None:
        if not self.answered.done():
            self.answered.set_result(answers)
            self.dismiss()

    def action_confirm(self) -> None:
        if not self._entries:
            self.action_submit()

    def action_decline(self) -> None:
        if not self._entries:
            self.action_cancel()


def _answer(field: Field, entry: Input | Choice) -> str:
    """A value that was only made safe to show goes back as it came."""
    return field.value if entry.value == safe_text(field.value) else entry.value.strip()
