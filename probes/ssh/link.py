"""One SSH connection to a host, and the commands that run over it."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

import asyncssh

from probes.records import ProbeError
from probes.ssh.login import CONNECT_SECONDS, connect, translated

T = TypeVar("T")

_TURN_SECONDS = 60.0
_NO_MORE_SESSIONS = (asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED, asyncssh.OPEN_CONNECT_FAILED)
_GOODBYE_SECONDS = 0.2
_COMPLAINT_BYTES = 2000
_READ_BYTES = 2 << 20


class Link:
    """Connects on first use, and again after a loss. All its users share one connection."""

    def __init__(self, destination: str) -> None:
        self.destination = destination
        self._login: asyncio.Task[asyncssh.SSHClientConnection] | None = None

    async def connection(self) -> asyncssh.SSHClientConnection:
        """Raises SshRefusal, or ProbeError where another try may succeed."""
        if self._login is None or (self._login.done() and not _open_connection(self._login)):
            self._login = asyncio.create_task(connect(self.destination))
            self._login.add_done_callback(_open_connection)  # Its error may have no listener.
        login = self._login
        # A slow login goes on after an impatient caller has left, and serves the next one.
        await asyncio.wait([login])
        if login.cancelled():
            raise ProbeError("the link was closed")
        return login.result()

    @asynccontextmanager
    async def run(self, command_line: str) -> AsyncIterator["Command"]:
        """Start a command on a channel of its own. Leaving closes its pipes, with no signal."""
        command = Command(
            await self._channel(lambda it: it.create_process(command_line, encoding=None))
        )
        try:
            yield command
        finally:
            command.close()

    @asynccontextmanager
    async def files(self) -> AsyncIterator["Files"]:
        client = await self._channel(_start_sftp)
        try:
            yield Files(client)
        finally:
            client.exit()

    async def _channel(self, start: Callable[[asyncssh.SSHClientConnection], Awaitable[T]]) -> T:
        """Wait for a turn where sshd has its fill of sessions. A refused one has run nothing."""
        connection, give_up = await self.connection(), time.monotonic() + _TURN_SECONDS
        with translated():
            while True:
                try:
                    return await start(connection)
                except asyncssh.ChannelOpenError as error:
                    if connection.is_closed() or error.code not in _NO_MORE_SESSIONS:
                        raise
                    if time.monotonic() > give_up:
                        raise ProbeError("sshd allows no more sessions (MaxSessions)") from error
                await asyncio.sleep(0.25)

    async def close(self) -> None:
        """Say goodbye, without waiting for a host that may be gone."""
        login, self._login = self._login, None
        if login and not login.done():
            login.cancel()
        elif login and (connection := _open_connection(login)):
            connection.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(connection.wait_closed(), _GOODBYE_SECONDS)


async def _start_sftp(connection: asyncssh.SSHClientConnection) -> asyncssh.SFTPClient:
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            return await connection.start_sftp_client()
    except (TimeoutError, asyncssh.SFTPError) as error:
        raise ProbeError(
            "its SFTP server gave no greeting. A login script that prints breaks scp in the "
            "same way: let it print only to a terminal"
        ) from error


def _open_connection(
    login: asyncio.Task[asyncssh.SSHClientConnection],
) -> asyncssh.SSHClientConnection | None:
    if login.cancelled() or login.exception() or login.result().is_closed():
        return None
    return login.result()


class Files:
    """The host's files, by SFTP."""

    def __init__(self, client: asyncssh.SFTPClient) -> None:
        self._client = client

    async def read(self, path: bytes, size: int) -> AsyncIterator[bytes]:
        """At most `size` bytes, whatever the file has become. Raises ProbeError."""
        with translated():
            file = await self._client.open(path, "rb", encoding=None)
            for offset in range(0, size, _READ_BYTES):
                yield await file.read(min(_READ_BYTES, size - offset), offset)
            await file.close()

    @asynccontextmanager
    async def writing(self, path: bytes) -> AsyncIterator[Callable[[bytes], Awaitable[object]]]:
        """A function that adds to the file. Raises ProbeError."""
        with translated():
            async with self._client.open(path, "wb", encoding=None) as file:
                yield file.write


class Command:
    """A program running on the host. A lost link reads as the end of its output."""

    def __init__(self, process: asyncssh.SSHClientProcess[bytes]) -> None:
        self._process = process
        # Unread, stderr would fill the channel's window and stop stdout too.
        self._complaint = asyncio.create_task(self._end_of_stderr())

    def send(self, data: bytes) -> None:
        with suppress(asyncssh.Error, OSError):
            self._process.stdin.write(data)

    async def read_line(self) -> bytes:
        """A line of any length. One without its newline was cut off."""
        parts: list[bytes] = []
        with suppress(asyncssh.Error, OSError):
            # The library hands over a line longer than its window in parts.
            while part := await self._process.stdout.readline():
                parts.append(part)
                if part.endswith(b"\n"):
                    break
        return b"".join(parts)

    async def ending(self) -> tuple[int | None, str]:
        """Its exit code, or None if that never came, and the last that it wrote to stderr."""
        await self._process.wait_closed()
        return self._process.returncode, (await self._complaint).decode(errors="replace")

    def close(self) -> None:
        self._complaint.cancel()
        self._process.close()

    async def _end_of_stderr(self) -> bytes:
        tail = b""
        with suppress(asyncssh.Error, OSError):
            while data := await self._process.stderr.read(_COMPLAINT_BYTES):
                tail = (tail + data)[-_COMPLAINT_BYTES:]
        return tail
