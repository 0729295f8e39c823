"""The Textual app: one canvas that shows the controller, and the dialogs that lie over it."""

import asyncio
import os
import signal
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from textual import events
from textual.app import App, ComposeResult, SuspendNotSupported
from textual.command import CommandPalette
from textual.screen import Screen
from textual.widget import AwaitMount

from console.config import Appearance
from console.system.stopping import signal_group
from screens.dialogs.form import FormDialog
from screens.dialogs.palette import provider
from screens.dialogs.prompt import FilterPrompt
from screens.shell.controller import Controller
from screens.shell.feed import Feed
from screens.shell.forms import Answers, Form
from screens.shell.keymap import Keymap
from screens.terminal.canvas import Canvas
from screens.terminal.driver import Terminal, run_program
from screens.terminal.theme import NO_COLOUR, dialog_theme

QUIET_SECONDS = 1.5
"""With no snapshot for this long, draw anyway: ages go on, and the terminal may have gone."""


class ConsoleApp(App[None], inherit_bindings=False):
    CSS_PATH = "../dialogs/styles.tcss"
    TITLE = "labdeck"
    AUTO_FOCUS = None
    ALLOW_SELECT = False
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, feeds: Sequence[Feed], appearance: Appearance, keys: Keymap) -> None:
        super().__init__(Terminal, ansi_color=True if os.environ.get("NO_COLOR") else None)
        for name in ("dark", "light"):
            self.register_theme(dialog_theme(name))
        self.theme = appearance.theme
        self.animation_level = "none"
        self.controller = Controller(feeds, keys, self)
        self.canvas = Canvas()
        self.crash: Exception | None = None
        self._appearance = appearance
        self._next_drawing: asyncio.Handle | None = None
        self._drawing_is_due = self._handed_over = False
        self._opening: AwaitMount | None = None
        self._holder: Callable[[], object] | None = None
        self._held: deque[events.Key | events.Paste] = deque()

    def compose(self) -> ComposeResult:
        yield self.canvas

    def on_mount(self) -> None:
        self.controller.start()
        self._draw()

    def on_resize(self) -> None:
        self.redraw()

    def on_unmount(self) -> None:
        self._drawing_is_due = True
        if self._next_drawing:
            self._next_drawing.cancel()

    def redraw(self) -> None:
        if not self._drawing_is_due:
            self._drawing_is_due = True
            self._draw_in(0)

    def _draw_in(self, seconds: float) -> None:
        if self._next_drawing:
            self._next_drawing.cancel()
        self._next_drawing = asyncio.get_running_loop().call_later(seconds, self._draw)

    def _draw(self) -> None:
        self._drawing_is_due = False
        self._draw_in(QUIET_SECONDS)
        terminal = self._driver if isinstance(self._driver, Terminal) else None
        if terminal and terminal.lost:
            self.exit()
        elif not (self._handed_over or (terminal and terminal.stalled)):
            with self._context():
                try:
                    theme = NO_COLOUR if self.ansi_color else self.theme
                    uncovered = terminal and terminal.shows_the_app and len(self.screen_stack) == 1
                    write = self._write if uncovered else None
                    self.canvas.paint(
                        self.controller.draw(*self.size), theme, self.size.width, write
                    )
                except Exception as error:
                    self._handle_exception(error)

    def _write(self, sequences: str) -> None:
        assert self._driver is not None
        self._begin_update()
        self._driver.write(sequences)
        self._end_update()
        self._driver.flush()

    def _fatal_error(self) -> None:
        """Textual's own report prints local variables, and those may hold a password."""
        self.crash = self._exception
        self._close_messages_no_wait()

    async def on_event(self, event: events.Event) -> None:
        """Take keys strictly in order, since over SSH they arrive in bursts."""
        if not isinstance(event, events.Key | events.Paste) or event.is_forwarded:
            return await super().on_event(event)
        if self._holder and isinstance(event, events.Key) and event.key in ("escape", "ctrl+c"):
            self._holder()
            self.release_keys(self._holder, keep=False)
            if event.key == "escape":
                return None
        self._held.append(event)
        return await self._take_held_keys()

    async def _take_held_keys(self) -> None:
        while self._held and not self._holder:
            await self._take_key(self._held.popleft())

    def hold_keys(self, cancel: Callable[[], object]) -> None:
        self._holder = cancel

    def release_keys(self, cancel: Callable[[], object] | None, *, keep: bool) -> None:
        if self._holder and self._holder == cancel:
            self._holder = None
            if keep:
                self.call_later(self._take_held_keys)
            else:
                self._held.clear()

    async def _take_key(self, event: events.Key | events.Paste) -> None:
        if opening := self._opening:
            self._opening = None
            await opening
        if len(self.screen_stack) > 1:
            if not (isinstance(event, events.Key) and await self._run_dialog_binding(event)):
                await super().on_event(event)
            await asyncio.sleep(0)  # Lets an operation ask for the keys that follow its form.
        elif isinstance(event, events.Key):
            await self._run_command(event)

    async def _run_command(self, event: events.Key) -> None:
        if name := self.controller.keys.command(event.key, event.character):
            if self._drawing_is_due:
                self._draw()
            self.controller.perform(name)
            await asyncio.sleep(0)  # Lets an operation open its dialog before the next key.

    async def _run_dialog_binding(self, event: events.Key) -> bool:
        """Textual would run a binding only after the characters typed behind it."""
        if not (active := self.screen.active_bindings.get(event.key)):
            return False
        typed = asyncio.Event()
        if self.focused and self.focused.call_later(typed.set):
            with suppress(TimeoutError):
                await asyncio.wait_for(typed.wait(), 1)
        return await self.run_action(active.binding.action, active.node)

    def _open(self, dialog: Screen[None]) -> None:
        self._opening = self.push_screen(dialog)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        with self._context():
            self.run_worker(work, description="")

    async def ask(self, form: Form) -> Answers | None:
        dialog = FormDialog(form)
        self._open(dialog)
        self.release_keys(self._holder, keep=True)
        return await dialog.answered

    def ask_filter(self, query: str, apply: Callable[[str], None]) -> None:
        self._open(FilterPrompt(query, apply))

    def ask_command(self, names: Sequence[str]) -> None:
        commands = provider(names, self.controller.keys, self.controller.perform)
        self._open(CommandPalette([commands], placeholder="Type a command…"))

    async def hand_over(self, argv: Sequence[str]) -> int:
        """The loop keeps running, so that the observers still leave when they should."""
        self.release_keys(self._holder, keep=False)
        self._handed_over = True
        on_interrupt = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the program.
        try:
            with self.batch_update(), self.suspend():
                return_code = await run_program(argv)
        finally:
            signal.signal(signal.SIGINT, on_interrupt)
            self._handed_over = False
        self.canvas.refresh()
        self.redraw()
        return return_code

    def stop_for_shell(self) -> None:
        with suppress(SuspendNotSupported), self.suspend():
            on_stop = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            # The whole job, as the terminal would. With no shell to go to, the kernel ignores it.
            signal_group(os.getpgrp(), signal.SIGTSTP)
            signal.signal(signal.SIGTSTP, on_stop)
        self.canvas.refresh()
        self.redraw()

    def switch_theme(self) -> None:
        self.theme = "light" if self.theme == "dark" else "dark"

    def ring(self) -> None:
        if self._appearance.bell and not self._handed_over:
            self.bell()
