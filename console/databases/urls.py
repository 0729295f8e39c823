"""A database server's URL. No error from here repeats a part that could be a password."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal
from urllib.parse import quote, unquote

from msgspec.structs import replace

from console.base.errors import BadInput
from console.base.redaction import SECRETS
from probes.records import Record, is_loopback

Tls = Literal["off", "preferred", "required", "verify_ca", "verify"]

EXAMPLE = "mysql://user@host:3306 or postgresql://user@host:5432/database"
MAX_URL_LENGTH = 8192
_SCHEMES = {"mysql": False, "mariadb": False, "postgres": True, "postgresql": True}
_SERVER = re.compile(
    r"(?:\[([0-9A-Fa-f:.]+)\]|([^\s:/?\[\]]*))(?::([^/?]*))?(?:/([^?]*))?(?:\?(.*))?"
)
# labdeck's own words first, then those of the mysql client and of libpq.
_OPTIONS = {
    "tls": ("tls", "ssl_mode", "sslmode"),
    "ca": ("ca", "ssl_ca", "sslrootcert"),
    "socket": ("socket", "unix_socket", "host"),
    "user": ("user",),
    "password": ("password",),
}
_TLS_WORDS: dict[Tls, tuple[str, ...]] = {
    "off": ("off", "disabled", "disable"),
    "preferred": ("preferred", "prefer", "allow"),
    "required": ("required", "require"),
    "verify_ca": ("verify_ca",),
    "verify": ("verify", "verify_identity", "verify_full"),
}


class ServerUrl(Record):
    """What the URL says. None is for credentials.py, or a default, to fill in."""

    postgres: bool
    host: str
    port: int
    user: str | None = None
    password: str | None = None
    database: str | None = None
    socket: str | None = None
    tls: Tls | None = None
    ca: str | None = None
    names_host: bool = True
    names_port: bool = True
    via: str | None = None
    """The SSH host from which it is reached."""
    needs_trust: bool = False
    """It gets its password only once it is verified or accepted."""

    @property
    def is_nearby(self) -> bool:
        return self.socket is not None or is_loopback(self.host)

    @property
    def name(self) -> str:
        return f"{self.place} via {self.via}" if self.via else self.place

    @property
    def without_login(self) -> str:
        host, _, port = replace(self, socket=None).place.rpartition(":")
        place = (host if self.names_host else "") + (f":{port}" if self.names_port else "")
        socket = f"?socket={quote(self.socket)}" if self.socket else ""
        return f"{'postgresql' if self.postgres else 'mysql'}://{place}{socket}"

    @property
    def place(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return self.socket or f"{host}:{self.port}"

    def __repr__(self) -> str:
        return f"{self.user}@{self.place}"


def parse_url(text: str) -> ServerUrl:
    if len(text) > MAX_URL_LENGTH:
        raise BadInput(f"the URL is longer than the limit of {MAX_URL_LENGTH} characters")
    scheme, found, rest = text.strip().partition("://")
    # As copied from an application's settings: jdbc:mysql://, postgresql+asyncpg://.
    scheme = scheme.lower().removeprefix("jdbc:").partition("+")[0]
    if not found or scheme not in _SCHEMES:
        raise BadInput(f"a server's URL looks like {EXAMPLE}; mariadb:// works too")
    login, server = _split_login(rest)
    user, has_password, password = login.partition(":")
    SECRETS.add(password, _decoded(password))
    if not (parts := _SERVER.fullmatch(server)) or not server.isprintable():
        raise BadInput(f"the URL's host cannot be read; write it like {EXAMPLE}")
    host, port, database = _decoded(parts[1] or parts[2]), parts[3], _decoded(parts[4] or "")
    if port and not _is_port(port):
        raise BadInput("the URL's port is not a number from 1 to 65535; is the @ missing?")
    options = _options(parts[5] or "")
    if host.startswith("/"):
        host, options = "", {"socket": host, **options}
    if "/" not in options.get("socket", "/"):
        raise BadInput("the URL's socket is not a path; a host's name goes before the ?")
    if host and not re.fullmatch(
        r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*", host
    ):
        raise BadInput(f"the URL's host is no name or address; write it like {EXAMPLE}")
    return ServerUrl(
        postgres=_SCHEMES[scheme],
        host=host or "localhost",
        port=int(port or _default_port(_SCHEMES[scheme], options)),
        user=options.get("user") or _decoded(user) or None,
        password=_decoded(password) if has_password else options.get("password"),
        database=database or None,
        socket=options.get("socket"),
        tls=parse_tls(options["tls"], "the URL's tls") if "tls" in options else None,
        ca=options.get("ca"),
        names_host=bool(host or options.get("socket")),
        names_port=bool(port) or "/.s.PGSQL." in options.get("socket", ""),
    )


def parse_port(word: str, source: str) -> int:
    if not _is_port(word):
        raise BadInput(f"{source} is {word!r}, not a number from 1 to 65535")
    return int(word)


def _is_port(word: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,5}", word)) and 0 < int(word) < 65536


def parse_tls(word: str, source: str) -> Tls:
    for mode, words in _TLS_WORDS.items():
        if word.lower().replace("-", "_") in words:
            return mode
    raise BadInput(f"{source} is {word!r}; use off, preferred, required, verify-ca or verify")


def _split_login(rest: str) -> tuple[str, str]:
    """At the last @, since people type passwords with @, / and ? unescaped."""
    if re.match(r"[^:@?]*(:\d+)?(/[^:@?]*)?\?\w[\w-]*=", rest):  # Any @ is in an option.
        return "", rest
    before, *options = re.split(r"[?&](?=(?:user|password)=)", rest, maxsplit=1)
    at = (before if options and "@" in before else rest).rfind("@")
    return rest[: max(at, 0)], rest[at + 1 :]


def _options(query: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    given = {name.lower().replace("-", "_"): _decoded(value) for name, _, value in pairs}
    SECRETS.add(given.get("password"))
    ours = {word: name for name, words in _OPTIONS.items() for word in words}
    if unknown := [word for word in given if word not in ours]:
        # What follows a password may be the rest of it.
        which = "an unknown option" if "password" in given else f"the option {unknown[0]!r}"
        raise BadInput(f"the URL has {which}; labdeck knows {', '.join(_OPTIONS)}")
    return {ours[word]: value for word, value in given.items()}


def _default_port(postgres: bool, options: Mapping[str, str]) -> str:
    named = re.fullmatch(r"\.s\.PGSQL\.([0-9]{1,5})", Path(options.get("socket", "")).name)
    return (named[1] if named else "5432") if postgres else "3306"


def _decoded(text: str) -> str:
    """Percent-escapes that do not spell printable UTF-8 were meant as typed."""
    try:
        decoded = unquote(text, errors="strict")
    except UnicodeDecodeError:
        return text
    return decoded if decoded.isprintable() else text
