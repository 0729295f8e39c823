"""A way to a database server that only an SSH host can reach."""

import asyncio
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import asyncssh
from msgspec.structs import replace

from probes.records import Address, ProbeError
from probes.ssh.link import Link
from probes.ssh.login import translated

_LOOPBACK = "127.0.0.1"


class Tunnel:
    """Its near end is of the same kind as its far end, since a login differs between the two."""

    def __init__(self, destination: str, far_end: Address) -> None:
        self.failure: str | None = None
        """Why the host could not reach the server. A driver sees only a closed connection."""
        self._link = Link(destination)
        self._far_end = far_end
        self._listening: tuple[asyncio.Server, Address] | None = None
        self._folder: Path | None = None

    async def near_end(self) -> Address:
        """Raises ProbeError if the SSH host cannot be reached."""
        self.failure = None
        try:
            await self._link.connection()
        except ProbeError as error:
            raise type(error)(f"no tunnel through {self._link.destination}: {error}") from error
        self._listening = self._listening or await self._listen()
        return self._listening[1]

    async def close(self) -> None:
        listening, self._listening = self._listening, None
        if listening:
            listening[0].close()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        await self._link.close()

    async def _listen(self) -> tuple[asyncio.Server, Address]:
        far = self._far_end
        if far.unix_socket:
            self._folder = Path(tempfile.mkdtemp(prefix="labdeck-"))
            path = str(self._folder / Path(far.unix_socket).name)
            return await asyncio.start_unix_server(self._carry, path), replace(
                far, unix_socket=path
            )
        server = await asyncio.start_server(self._carry, _LOOPBACK, 0)
        port = server.sockets[0].getsockname()[1]
        return server, replace(far, host=_LOOPBACK, port=port, tls_name=far.host)

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far = self._far_end
        try:
            connection = await self._link.connection()
            with translated():
                far_reader, far_writer = await (
                    connection.open_unix_connection(far.unix_socket)
                    if far.unix_socket
                    else connection.open_connection(far.host, far.port)
                )
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))
        except ProbeError as error:
            self.failure = f"{self._link.destination} cannot reach the server: {error}"
        except asyncio.CancelledError:
            pass  # asyncio reports a cancelled connection handler as a crash.
        finally:
            writer.close()


async def _copy(
    reader: asyncio.StreamReader | asyncssh.SSHReader[bytes],
    writer: asyncio.StreamWriter | asyncssh.SSHWriter[bytes],
) -> None:
    try:
        with suppress(OSError, asyncssh.Error):
            while data := await reader.read(1 << 16):
                writer.write(data)
                await writer.drain()
    finally:
        writer.close()
