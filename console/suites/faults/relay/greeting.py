"""What the two sides agree on as they meet. Only the flags are read, and never the login."""

from console.suites.faults.relay import wire
from console.suites.faults.relay.wire import Fields, Unfollowable

_PROTOCOL_VERSION = 10
_FOLLOWED = 0xFFFFFFFF & ~(wire.COMPRESS | wire.OPTIONAL_METADATA) | wire.MARIADB_FOLLOWED


def narrowed(greeting: bytes, *, tls: bool) -> tuple[bytes, int]:
    """The server's greeting without what the relay cannot follow, and what it then offers."""
    if greeting[0] != _PROTOCOL_VERSION or (version_end := greeting.find(0)) < 0:
        raise Unfollowable("a server that does not speak MySQL's protocol")
    low = version_end + 14
    places = [(low, 2, 0), (low + 5, 2, 16)]
    if not Fields(greeting, low).number(2) & wire.MYSQL_ONLY:
        places.append((low + 14, 4, 32))
    allowed = _FOLLOWED if tls else _FOLLOWED & ~wire.TLS
    changed, offered = bytearray(greeting), 0
    for at, size, shift in places:
        kept = Fields(greeting, at).number(size) & allowed >> shift
        changed[at : at + size] = kept.to_bytes(size, "little")
        offered |= kept << shift
    return bytes(changed), offered


def agreed(answer: bytes, offered: int) -> int:
    """A server believes a client that asks for more than it was offered, so that is refused."""
    asked = Fields(answer).number(4)
    if not asked & wire.PROTOCOL_41:
        raise Unfollowable("the protocol of MySQL 4.0")
    if not offered & wire.MYSQL_ONLY and not asked & wire.MYSQL_ONLY:
        asked |= Fields(answer, 28).number(4) << 32
    if asked & wire.COMPRESS:
        raise Unfollowable("compression")
    if asked & wire.TLS & ~offered:
        raise Unfollowable("TLS, for which the slot has no certificate")
    if asked & ~_FOLLOWED:
        raise Unfollowable("a protocol extension that it did not offer")
    return asked & offered
