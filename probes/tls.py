"""TLS to a database server: whether it offers any, and how far its certificate is trusted."""

import asyncio
import ssl
import struct
from typing import Any

from probes.records import Address, ProbeError, Unreachable

_MYSQL_ERROR, _MYSQL_CAN_TLS = 0xFF, 0x800
_POSTGRES_ASK_FOR_TLS = struct.pack("!II", 8, 80877103)


class _NamedContext(ssl.SSLContext):
    """Checks the server's own name, where the driver knows only the near end of a tunnel."""

    name: str | None = None

    def wrap_bio(self, *arguments: Any, **named: Any) -> ssl.SSLObject:
        named["server_hostname"] = self.name
        return super().wrap_bio(*arguments, **named)


def tls_context(address: Address) -> ssl.SSLContext | None:
    if address.tls == "off":
        return None
    context = _NamedContext(ssl.PROTOCOL_TLS_CLIENT)
    context.name = address.tls_name or address.host
    context.check_hostname = address.tls == "verify"
    if address.tls == "required":
        context.verify_mode = ssl.CERT_NONE
    elif address.tls_ca:
        context.load_verify_locations(address.tls_ca)
    else:
        context.load_default_certs()
    return context


async def offers_tls(address: Address, *, postgres: bool) -> bool:
    """Ask the server, without logging in. It can hang on a stopped one: give it a deadline."""
    try:
        reader, writer = await asyncio.open_connection(address.host, address.port)
        try:
            if not postgres:
                return _greeting_offers_tls(await _mysql_greeting(reader))
            writer.write(_POSTGRES_ASK_FOR_TLS)
            if (answer := await reader.readexactly(1)) not in (b"S", b"N"):
                raise ProbeError("the server does not answer as PostgreSQL does")
            return answer == b"S"
        finally:
            writer.close()
    except ConnectionRefusedError as error:
        raise Unreachable("connection refused") from error
    except asyncio.IncompleteReadError as error:
        raise ProbeError("the server closed the connection") from error
    except OSError as error:
        raise ProbeError(error.strerror or str(error)) from error


async def _mysql_greeting(reader: asyncio.StreamReader) -> bytes:
    length, sequence = struct.unpack("<HH", await reader.readexactly(4))
    if sequence or not length:
        raise ProbeError("the server does not answer as MySQL does")
    return await reader.readexactly(length)


def _greeting_offers_tls(greeting: bytes) -> bool:
    if greeting[0] == _MYSQL_ERROR:
        raise ProbeError(greeting[3:].decode(errors="backslashreplace"))
    # After the version come a connection id, a salt and a filler, then the capabilities.
    flags = greeting[1:].partition(b"\0")[2][13:15]
    return bool(int.from_bytes(flags, "little") & _MYSQL_CAN_TLS)
