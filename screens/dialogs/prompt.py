"""The filter prompt: one line at the foot of the screen, applied as it is typed."""

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from screens.dialogs.form import text_input


class FilterPrompt(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,down,up", "keep", priority=True),
        Binding("escape,ctrl+c", "drop", priority=True),
    ]

    def __init__(self, query: str, apply: Callable[[str], None]) -> None:
        super().__init__()
        self._entry = text_input(query, select=False)
        self._entry.placeholder = "word  !word  column:word  time>30s"
        self._apply = apply

    def compose(self) -> ComposeResult:
        yield Horizontal(Static(" / ", classes="label"), self._entry)

    def on_mount(self) -> None:
        self.set_focus(self._entry)

    def on_input_changed(self, _: Input.Changed) -> None:
        self._apply(self._entry.value.strip())

    def action_keep(self) -> None:
        self._apply(self._entry.value.strip())
        self.dismiss()

    def action_drop(self) -> None:
        self._entry.value = ""
        self.action_keep()
