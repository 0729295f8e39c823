"""TLS to a database server: whether it offers any, and how far its certificate is trusted."""

import asyncio
import hashlib
import ssl
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Any

from msgspec.structs import replace

from probes.records import Address, ProbeError, ServerFull, Unreachable

_MYSQL_ERROR, _MYSQL_CAN_TLS = 0xFF, 0x800
_MYSQL_IS_FULL = struct.pack("<H", 1040)
# Packet 1, of 32 bytes: protocol 4.1 with TLS, the largest packet, and utf8mb4.
_MYSQL_ASK_FOR_TLS = struct.pack("<HxBIIB23x", 32, 1, 0x200 | _MYSQL_CAN_TLS, 1 << 24, 45)
_POSTGRES_ASK_FOR_TLS = struct.pack("!II", 8, 80877103)


class Untrusted(ProbeError):
    """The server is neither verified nor accepted, so it was sent no password."""


class _PinnedSession(ssl.SSLObject):
    def do_handshake(self) -> None:
        super().do_handshake()
        assert isinstance(self.context, _NamedContext)
        if self.context.pin not in (None, _fingerprint(self)):
            raise ssl.SSLCertVerificationError("another certificate")


class _NamedContext(ssl.SSLContext):
    """Checks the server's own name, where the driver knows only the near end of a tunnel."""

    name: str | None = None
    pin: str | None = None
    sslobject_class = _PinnedSession

    def wrap_bio(self, *arguments: Any, **named: Any) -> ssl.SSLObject:
        named["server_hostname"] = self.name
        return super().wrap_bio(*arguments, **named)


def tls_context(address: Address) -> ssl.SSLContext | None:
    if address.tls == "off":
        return None
    context = _NamedContext(ssl.PROTOCOL_TLS_CLIENT)
    context.name, context.pin = address.tls_name or address.host, address.tls_pin
    context.check_hostname = address.tls == "verify"
    if address.tls in ("preferred", "required"):
        context.verify_mode = ssl.CERT_NONE
    elif address.tls_ca:
        context.load_verify_locations(address.tls_ca)
    else:
        context.load_default_certs()
    return context


def is_of_tls(error: BaseException | None) -> bool:
    if error is None:
        return False
    is_refusal = isinstance(error, ConnectionError) and "rejected SSL upgrade" in str(error)
    return is_refusal or isinstance(error, ssl.SSLError) or is_of_tls(error.__cause__)


def refuse_if_untrusted(address: Address, error: BaseException) -> None:
    if address.trust_command and is_of_tls(error):
        cause = "it is neither verified nor accepted"
        if address.tls_pin:
            cause = "its certificate is not the one that was accepted, or its TLS is gone"
        raise Untrusted(f"{cause}, so it got no password; see `{address.trust_command}`") from error


async def with_tls_decided(address: Address, *, postgres: bool) -> Address:
    """`preferred` as `required` or `off`. It can hang on a stopped server: give it a deadline."""
    if address.tls != "preferred":
        return address
    async with _greeted(address, postgres) as (_, has_tls):
        return replace(address, tls="required" if has_tls else "off")


async def certificate_fingerprint(address: Address, *, postgres: bool) -> str | None:
    """Without logging in. None if the server has no TLS."""
    async with _greeted(address, postgres) as (writer, has_tls):
        if not has_tls:
            return None
        if not postgres:
            writer.write(_MYSQL_ASK_FOR_TLS)
        context = tls_context(replace(address, tls="required", tls_pin=None))
        assert context
        await writer.start_tls(context)
        return _fingerprint(writer.get_extra_info("ssl_object"))


def _fingerprint(session: ssl.SSLObject) -> str:
    return hashlib.sha256(session.getpeercert(binary_form=True) or b"").hexdigest()


@asynccontextmanager
async def _greeted(
    address: Address, postgres: bool
) -> AsyncIterator[tuple[asyncio.StreamWriter, bool]]:
    """A connection, and whether the server offers TLS on it."""
    try:
        reader, writer = await asyncio.open_connection(address.host, address.port)
        with closing(writer):
            if postgres:
                writer.write(_POSTGRES_ASK_FOR_TLS)
                if (answer := await reader.readexactly(1)) not in (b"S", b"N"):
                    raise ProbeError("the server does not answer as PostgreSQL does")
                yield writer, answer == b"S"
            else:
                yield writer, _greeting_offers_tls(await _mysql_greeting(reader))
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
        kind = ServerFull if greeting[1:3] == _MYSQL_IS_FULL else ProbeError
        raise kind(greeting[3:].decode(errors="backslashreplace"))
    # After the version come a connection id, a salt and a filler, then the capabilities.
    flags = greeting[1:].partition(b"\0")[2][13:15]
    return bool(int.from_bytes(flags, "little") & _MYSQL_CAN_TLS)
