"""All that the console needs of a terminal. `screens.terminal.app` supplies it with Textual."""

from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Protocol

from screens.shell.forms import Answers, Form


class Window(Protocol):
    def redraw(self) -> None: ...

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run work beside the keys, until it ends or the console does."""

    async def ask(self, form: Form) -> Answers | None:
        """None if the operator cancelled."""

    def hold_keys(self, cancel: Callable[[], object]) -> None:
        """Keep what is typed for the form that is about to open. Escape calls `cancel`."""

    def release_keys(self, cancel: Callable[[], object], *, keep: bool) -> None:
        """No form is coming after all. `cancel` tells whose hold this ends."""

    def stop_for_shell(self) -> None:
        """Stop this process, as Ctrl-Z does. Returns after `fg`."""

    def ask_filter(self, query: str, apply: Callable[[str], None]) -> None: ...

    def ask_command(self, names: Sequence[str]) -> None: ...

    async def hand_over(self, argv: Sequence[str]) -> int:
        """Give the terminal to a program until it exits."""

    def copy_to_clipboard(self, text: str) -> None: ...

    def switch_theme(self) -> None: ...

    def ring(self) -> None: ...

    def exit(self) -> None: ...
