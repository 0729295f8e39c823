"""A lab on another host: its snapshots and its actions, over one SSH connection."""

import asyncio
import random
import shlex
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import msgspec

from console import VERSION
from console.base.errors import ERROR_OF_EXIT_CODE, LabError, Refused, Unknown
from console.config import Host
from console.lab.actions.calls import INTERRUPT, encode_call, or_interrupted, read_replies
from console.lab.actions.registry import Request
from console.lab.context import Lab, Progress
from console.watch.origins.origin import Origin
from console.watch.snapshot import Snapshot
from probes.records import Extra, ProbeError
from probes.ssh.config import SshRefusal, ssh_command
from probes.ssh.quoting import for_any_shell

if TYPE_CHECKING:
    from probes.ssh.link import Files, Link

R = TypeVar("R")

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.5, 10.0
_NOT_RUNNABLE, _NOT_FOUND, _BAD_INPUT = 126, 127, 2
_SNAPSHOT = msgspec.json.Decoder(Snapshot)


class RemoteOrigin(Origin):
    """A `patient` one waits for a host that has never answered, where others raise."""

    is_remote = True

    def __init__(self, host: Host, *, owner: str, readonly: bool, patient: bool = False) -> None:
        self.host, self.name = host, host.name
        self.owner, self.readonly = owner, readonly
        self._patient = patient
        self._extras: Collection[Extra] = ()
        self._destination = host.ssh or host.name

    def want(self, extras: Collection[Extra]) -> None:
        self._extras = extras

    @cached_property
    def _link(self) -> "Link":
        from probes.ssh.link import Link

        return Link(self._destination)

    async def close(self) -> None:
        await self._link.close()

    async def snapshots(self) -> AsyncGenerator[Snapshot]:
        retry_seconds = FIRST_RETRY_SECONDS
        try:
            while True:
                try:
                    async with aclosing(self._watch()) as stream:
                        async for snapshot in stream:
                            self.trouble, self._patient = None, True
                            retry_seconds = FIRST_RETRY_SECONDS
                            yield snapshot
                except SshRefusal as refusal:
                    self.trouble = str(refusal)
                    raise Refused(self.trouble) from refusal
                except ProbeError as error:
                    if not self._patient:
                        raise Unknown(f"cannot watch {self.name}: {error}") from error
                    self.trouble = f"no link to {self.name}: {error}; trying again"
                # The spread keeps consoles that lost one host from all coming back at once.
                await asyncio.sleep(retry_seconds * random.uniform(0.8, 1.2))
                retry_seconds = min(2 * retry_seconds, LONGEST_RETRY_SECONDS)
        finally:
            await self.close()

    async def _watch(self) -> AsyncGenerator[Snapshot]:
        """Ends only by raising: ProbeError where it is worth starting again."""
        from console.watch.origins.packing import Unpacker

        unpacker, earlier, said = Unpacker(), None, None
        command_line = self._command_line(*self._options(), "watch", "--json", "--packed")
        asked: Collection[Extra] = ()
        async with self._link.run(command_line) as watch:
            while (line := await watch.read_line()).endswith(b"\n"):
                if document := unpacker.json_in(line):
                    snapshot = self._snapshot_in(document)
                    if earlier:  # The host's own config sets the pace.
                        self.interval_seconds = max(1.0, (snapshot.taken_ns - earlier) / 1e9)
                    earlier = snapshot.taken_ns
                    if asked != (asked := self._extras):
                        watch.send(" ".join(asked).encode() + b"\n")
                    yield snapshot
                else:
                    with suppress(ValueError):  # What `--json` prints on a failure.
                        said = msgspec.json.decode(line, type=dict).get("error")
            code, complaint = await watch.ending()
        if code is None:
            raise ProbeError("the connection was lost")
        failure = self._failure(code, str(said or complaint))
        if self._patient and code not in (_NOT_RUNNABLE, _NOT_FOUND, _BAD_INPUT):
            raise ProbeError(str(failure))
        raise failure

    def _snapshot_in(self, document: bytes) -> Snapshot:
        try:
            return _SNAPSHOT.decode(document)
        except msgspec.DecodeError as error:
            raise LabError(
                f"the labdeck on {self.name} sends snapshots that this one cannot read ({error}); "
                f"install labdeck {VERSION} there"
            ) from error

    async def call(
        self, request: Request[R], on_progress: Callable[[Progress], None] | None = None
    ) -> R:
        """Sends the request once, whatever happens."""
        request.action.check_allowed(readonly=self.readonly)
        call = encode_call(
            request, config=self.host.config, owner=self.owner, readonly=self.readonly
        )
        # Only starting can fail this way: a later loss reads as the end of the output.
        unsent = f"cannot reach {self.name}, so nothing was sent"
        async with _worded(self._link.run(self._command_line("call")), unsent) as command:
            command.send(call)

            async def read_line() -> bytes:
                if line := await command.read_line():
                    return line
                code, complaint = await command.ending()
                if code in (_NOT_RUNNABLE, _NOT_FOUND, _BAD_INPUT):  # It never read the request.
                    raise self._failure(code, complaint)
                return b""

            answer = read_replies(read_line, request, on_progress)
            if self.passes_on_interrupts and request.action.writes:
                return await or_interrupted(answer, lambda: command.send(INTERRUPT))
            return await answer

    def files(self) -> AbstractAsyncContextManager["Files"]:
        return _worded(self._link.files(), f"cannot copy files from {self.name}")

    def terminal_command(self, *arguments: str) -> list[str]:
        # A pty would mangle piped input and output. `yes` matches what the link accepts.
        terminal = "-t" if sys.stdin.isatty() and sys.stdout.isatty() else "-T"
        options = ("-o", "StrictHostKeyChecking=yes", "-o", "RemoteCommand=none")
        ssh = ssh_command(self._destination, terminal, *options)
        return [*ssh, self._command_line(*self._options(), *arguments, first="")]

    def _options(self) -> list[str]:
        options = [f"--owner={self.owner}", *(["--readonly"] if self.readonly else [])]
        if self.host.config:  # The command starts in the home folder.
            options.append(f"--config={self.host.config.removeprefix('~/')}")
        return options

    def _command_line(self, *arguments: str, first: str = "echo; ") -> str:
        """Only the config's `command` is shell text. `echo` ends a login script's last line."""
        # uv and pipx install into ~/.local/bin, which a login without a terminal often lacks.
        script = f'{first}cd; PATH="$PATH:$HOME/.local/bin"; {self.host.command} "$@"'
        return for_any_shell(f"set -- {shlex.join(arguments)}; {script}")

    def _failure(self, code: int, complaint: str) -> LabError:
        if code in (_NOT_RUNNABLE, _NOT_FOUND):
            return LabError(
                f"{self.name} cannot run `{self.host.command}`. Install labdeck {VERSION} there "
                "with `uv tool install` or `pipx install`, or set `command` in its [[hosts]] entry"
            )
        kind = ERROR_OF_EXIT_CODE.get(code, LabError)
        return kind(f"on {self.name}: {complaint.strip() or f'labdeck ended with code {code}'}")


@asynccontextmanager
async def _worded(channel: AbstractAsyncContextManager[R], failure: str) -> AsyncIterator[R]:
    try:
        async with channel as opened:
            yield opened
    except SshRefusal as refusal:
        raise Refused(str(refusal)) from refusal
    except ProbeError as error:
        raise Unknown(f"{failure}: {error}") from error


def remote_origin(
    lab: Lab, name: str, *, config: str | None = None, patient: bool = False
) -> RemoteOrigin:
    """The config's `[[hosts]]` entry of that name, else the SSH host. `config` is a file there."""
    host = next((host for host in lab.config.hosts if host.name == name), Host(name=name))
    host = msgspec.structs.replace(host, config=config or host.config)
    return RemoteOrigin(host, owner=lab.owner_abroad, readonly=lab.readonly, patient=patient)
