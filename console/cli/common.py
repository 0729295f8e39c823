"""What every command shares: its common options, calling an action, and printing."""

import asyncio
import functools
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec

from console.base.errors import BadInput
from console.base.text import parse_duration, safe_text
from console.lab.actions.registry import Request
from console.lab.context import Lab, Progress
from console.watch.origins.origin import Origin

R = TypeVar("R")

PATH = click.Path(path_type=Path)
_CHOSEN = "labdeck.common"


class _Duration(click.ParamType[float]):
    name = "duration"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            return parse_duration(str(value))
        except BadInput as error:
            self.fail(str(error), param, ctx)


DURATION = _Duration()


def _remember(context: click.Context, option: click.Parameter, value: object) -> None:
    if value:
        context.meta.setdefault(_CHOSEN, {})[option.name] = value


def common_options() -> list[click.Parameter]:
    """Options that work both before and after a command's name."""
    option = functools.partial(click.Option, expose_value=False, callback=_remember)
    return [
        option(["--config"], type=PATH, metavar="FILE", help="labdeck.toml, or a bare pool.json."),
        option(["--host"], metavar="SSH_HOST", help="Work on the lab of another host."),
        option(["--owner"], help="Who you are. Default: LABDECK_OWNER, else your login."),
        option(["--readonly"], is_flag=True, help="Refuse everything that changes the lab."),
        option(["--json", "as_json"], is_flag=True, help="Print one JSON value."),
    ]


class Invocation:
    """One command's common options, and its way to the lab."""

    def __init__(self, context: click.Context) -> None:
        chosen = context.meta.get(_CHOSEN, {})
        self.as_json: bool = chosen.get("as_json", False)
        self.host: str | None = chosen.get("host")
        config: Path | None = chosen.get("config")
        self._hosts_config = None
        if config and self.host and not _lists_host(config, self.host):
            config, self._hosts_config = None, str(config)
        self.lab = Lab(
            config,
            owner=chosen.get("owner"),
            readonly=chosen.get("readonly", False),
            on_progress=self.report,
        )
        self._bar_is_open = False
        self.was_interrupted = False
        """Even if that came too late to undo the call."""
        self._heeds_sigterm = False
        self._cancel_call: Callable[[], object] | None = None

    def origin(self) -> Origin:
        """The lab on `--host`, else the one here."""
        if self.host is None:
            from console import wiring

            return wiring.local_origin(self.lab)
        from console.watch.origins.remote import remote_origin

        return remote_origin(self.lab, self.host, config=self._hosts_config)

    def take_sigterm_for_ctrl_c(self) -> None:
        """Only the first counts: a CI system may send several, and the ending must not be cut."""

        def interrupt(*_: object) -> None:
            if self._heeds_sigterm:
                self._heeds_sigterm, self.was_interrupted = False, True
                if self._cancel_call is None:
                    raise KeyboardInterrupt
                self._cancel_call()

        self._heeds_sigterm = True
        signal.signal(signal.SIGTERM, interrupt)

    def call(self, request: Request[R]) -> R:
        if self.host is None:
            return self._wait_for(lambda: request.run(self.lab))
        return self.with_host(lambda origin: origin.call(request, self.report))

    def with_host(self, work: Callable[[Origin], Awaitable[R]]) -> R:
        """Several steps over one connection to `--host`."""

        async def connected() -> R:
            async with self.origin() as origin:
                origin.passes_on_interrupts = True
                return await work(origin)

        return self._wait_for(connected)

    def _wait_for(self, work: Callable[[], Awaitable[R]]) -> R:
        async def call_once() -> R:
            loop, task = asyncio.get_running_loop(), asyncio.current_task()
            assert task is not None
            self._cancel_call = lambda: loop.is_closed() or loop.call_soon_threadsafe(task.cancel)
            result = await work()
            self.was_interrupted = self.was_interrupted or task.cancelling() > 0
            return result

        try:
            return asyncio.run(call_once())
        except (asyncio.CancelledError, KeyboardInterrupt):
            self._heeds_sigterm = False
            raise KeyboardInterrupt from None
        finally:
            self._cancel_call = None
            self._close_bar()

    def show(self, record: object, text: str) -> None:
        """The record with `--json`, else the text."""
        self._close_bar()
        if self.as_json:
            print_json(record)
        elif text:
            click.echo(safe_text(text, keep_lines=True))

    def report(self, progress: Progress) -> None:
        """Progress goes to stderr, as a bar where that is a terminal."""
        text = safe_text(progress.text, keep_lines=True)
        if progress.done is None or not progress.total:
            self._close_bar()
            click.echo(text, err=True)
        elif sys.stderr.isatty():
            share = min(1.0, progress.done / progress.total)
            bar = f"[{'#' * round(20 * share):<20}] {share:4.0%}"
            click.echo(f"\r\x1b[K{bar} {text[:52]}", err=True, nl=False)
            self._bar_is_open = True

    def _close_bar(self) -> None:
        if self._bar_is_open:
            self._bar_is_open = False
            click.echo(err=True)


def _lists_host(config: Path, name: str) -> bool:
    """With `--host`, `--config` is a file there, unless it is the one here that names that host."""
    with suppress(BadInput):
        return any(host.name == name for host in Lab(config).config.hosts)
    return False


class GreedyCommand(click.Command):
    """Lets a repeatable option take several words, as in `--slots a b` or `--classpath *.jar`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        greedy = {flag for it in self.params if it.multiple for flag in it.opts}
        words: list[str] = []
        open_flag = None
        for number, word in enumerate(args):
            if word == "--":
                words += args[number:]
                break
            if word.startswith("-"):
                flag = word.partition("=")[0]
                open_flag = flag if flag in greedy else None
            elif open_flag and words[-1] != open_flag:
                words.append(open_flag)
            words.append(word)
        return super().parse_args(ctx, words)


def command(name: str, **settings: Any) -> Callable[[Callable[..., int | None]], click.Command]:
    """Make a command of `function(cli: Invocation, ...)`. What it returns is the exit code."""

    def decorate(function: Callable[..., int | None]) -> click.Command:
        @functools.wraps(function)
        def invoke(**arguments: Any) -> None:
            context = click.get_current_context()
            context.exit(function(Invocation(context), **arguments) or 0)

        made: click.Command = click.command(name, **{"cls": GreedyCommand, **settings})(invoke)
        made.params += common_options()
        return made

    return decorate


def print_json(value: object) -> None:
    click.echo(msgspec.json.encode(value, enc_hook=os.fspath))


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Columns that stay straight with wide characters. The last one is not padded."""
    from rich.cells import cell_len

    lines = [
        list(header),
        *([safe_text("-" if it is None else str(it)) for it in row] for row in rows),
    ]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    padded = (
        (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        for line in lines
    )
    return "\n".join("  ".join(cells).rstrip() for cells in padded)
