"""Open the console on some origins, and let go of them when it closes."""

import asyncio
import gc
import importlib
import os
import signal
from collections.abc import Sequence

from console.base.errors import BadInput
from console.cli.common import Invocation
from console.config import Appearance
from console.lab.context import Lab
from console.watch.origins.origin import Origin
from screens.shell.feed import Feed
from screens.shell.keymap import Keymap

CLOSING_SECONDS = 2
_YOUNG_OBJECTS = 20_000  # A look's rows come and go without a collection among them.


def check_terminal() -> None:
    if not (os.isatty(0) and os.isatty(2)):
        raise BadInput(
            "the console needs a terminal: over SSH use `ssh -t`; in a script use "
            "`labdeck status`, `top --json` or `demo --headless`"
        )


def refuse_json(cli: Invocation) -> None:
    if cli.as_json:
        raise BadInput(
            "the console has no JSON form; use `labdeck status --json` or `watch --json`"
        )


async def show(origins: Sequence[Origin], lab: Lab) -> None:
    """`lab` supplies the theme and the keys."""
    appearance = lab.config.console
    keys = Keymap(appearance.keys, f"{lab.config_path} [console.keys]")
    check_terminal()
    feeds = [Feed(origin) for origin in origins]
    following = [asyncio.create_task(feed.follow()) for feed in feeds]
    try:
        await _load_textual()
        await _run(feeds, following, appearance, keys)
    finally:
        for task in following:
            task.cancel()
        await asyncio.wait(following, timeout=CLOSING_SECONDS)
        closing = [asyncio.create_task(origin.close()) for origin in origins]
        await asyncio.wait(closing, timeout=CLOSING_SECONDS)


async def _load_textual() -> None:
    """Import it while the first sample is taken. What imports make is never garbage."""
    gc.disable()
    try:
        await asyncio.to_thread(importlib.import_module, "screens.terminal.app")
        gc.freeze()
        gc.set_threshold(_YOUNG_OBJECTS)
    finally:
        gc.enable()


async def _run(
    feeds: list[Feed], following: list[asyncio.Task[None]], appearance: Appearance, keys: Keymap
) -> None:
    from screens.terminal.app import ConsoleApp
    from screens.terminal.driver import forget_terminal

    app = ConsoleApp(feeds, appearance, keys)

    def never_started() -> BaseException | None:
        lone = feeds[0] if len(feeds) == 1 else None
        return lone.failure if lone and lone.frame is None else None

    def on_feed_end(task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (task.exception() or never_started()):
            app.exit()

    for task in following:
        task.add_done_callback(on_feed_end)
    for number in (signal.SIGHUP, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, app.exit)
    if not never_started():
        # Without the mouse, the terminal's own selection and copying keep working.
        await app.run_async(mouse=False)
    if not os.isatty(0):
        forget_terminal()
    crashes = (task.exception() for task in following if task.done())
    if failure := next(filter(None, (app.crash, never_started(), *crashes)), None):
        raise failure
