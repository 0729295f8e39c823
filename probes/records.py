"""What the probes return: frozen records of one moment."""

import re
from typing import Literal, dataclass_transform

import msgspec

Engine = Literal["mysql", "mariadb", "postgresql"]


class ProbeError(Exception):
    """A reading failed. The message is the reason why the value is unknown."""


class Unreachable(ProbeError):
    """Nothing listens at the address."""


def is_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or re.fullmatch(r"127(\.\d+){3}", host) is not None


# Type checkers do not know that msgspec passes `frozen` on to subclasses.
@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Record(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """An immutable value. In JSON, a field with a default is left out while it has that value."""


class Address(Record):
    """Where a database server is, and how to log in."""

    host: str
    port: int
    user: str
    password: str = ""
    database: str | None = None
    unix_socket: str | None = None
    tls: Literal["off", "preferred", "required", "verify_ca", "verify"] = "off"
    tls_ca: str | None = None
    tls_name: str | None = None
    """The name to find in the certificate, where `host` is the near end of a tunnel."""
    tls_pin: str | None = None
    """The SHA-256 of the only certificate that will do."""
    trust_command: str | None = None
    """What accepts the server, should its TLS fail the check."""

    @property
    def is_local(self) -> bool:
        return self.unix_socket is not None or is_loopback(self.host)

    def __repr__(self) -> str:
        return f"{self.user}@{self.unix_socket or f'{self.host}:{self.port}'}"


class Session(Record):
    server: str
    id: int
    user: str
    host: str
    db: str | None
    command: str
    seconds: int
    state: str | None
    info: str | None
    pid: int | None
    """The client process, where it is local and was found."""
    info_escaped: bool = False
    """The statement was not UTF-8, so its bad bytes and its backslashes are escaped."""
    run: str | None = None
    lease: str | None = None
    note: str | None = None
    """One sentence on a session that needs explaining, such as a lingering Binlog Dump."""

    @property
    def is_dump(self) -> bool:
        return self.command.startswith("Binlog Dump")


class Transaction(Record):
    id: str
    state: str
    session: int | None
    seconds: int
    rows_locked: int = 0
    rows_modified: int = 0


class LockWait(Record):
    waiting: int
    blocking: int
    what: str = ""


class ServerIdentity(Record):
    engine: Engine
    version: str
    uuid: str | None
    """On MariaDB, the marker row that stands for it."""
    host: str
    port: int
    datadir: str


class ServerReading(Record):
    """One look at a server. A part that could not be read is None, with its reason in `gaps`."""

    identity: ServerIdentity
    uptime_seconds: int
    sessions: tuple[Session, ...]
    """Without the server's own threads and without observers. Partial if `gaps` has "sessions"."""
    transactions: tuple[Transaction, ...] | None
    prepared: tuple[str, ...] | None
    """The names of prepared XA transactions, which outlive their sessions."""
    named_locks: dict[str, int | None]
    lock_waits: tuple[LockWait, ...] | None
    counters: dict[str, int]
    """`queries` since start; sessions `connected` and `running` now. Less the observer's own."""
    gaps: dict[str, str]


class ProcessId(Record):
    """A process, whatever the clock does and whoever gets its pid later."""

    boot: str
    pid: int
    start: int


class Process(Record):
    id: ProcessId
    parent: int
    group: int
    state: str
    """One letter, as in `ps`."""
    cpu_seconds: float
    rss: int
    threads: int


class Socket(Record):
    """One end of a TCP connection on this machine."""

    local_port: int
    remote_port: int
    state: Literal["established", "close_wait", "listen", "closing"]
    local_address: str
    remote_address: str
    inode: int = 0
    pid: int | None = None
