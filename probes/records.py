"""What the probes return: frozen records of one moment."""

import re
from typing import Literal, dataclass_transform

import msgspec

Engine = Literal["mysql", "mariadb", "postgresql"]


class ProbeError(Exception):
    """A reading failed. The message is the reason why the value is unknown."""


class Unreachable(ProbeError):
    """Nothing listens at the address."""


class LoginRefused(ProbeError):
    """The password is wrong or missing. Sending it again could lock the account."""


class ServerFull(ProbeError):
    """The server turned the login down for want of room."""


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
    case: str | None = None
    application: str | None = None
    last_statement: str | None = None
    """Of an idle session that blocks others, where the server keeps it."""
    own_thread: bool = False
    """The server's own, such as a replica's applier. Listed while it works, waits or blocks."""

    @property
    def is_idle(self) -> bool:
        return self.command == "Sleep" or self.command.startswith("idle")

    @property
    def is_dump(self) -> bool:
        return self.command.startswith("Binlog Dump")


class Transaction(Record):
    id: str
    state: str
    session: int | None
    seconds: int
    rows_locked: int | None = None
    rows_modified: int | None = None


class LockWait(Record):
    waiting: int
    blocking: int | None
    """0 for a prepared transaction that has no session. None if the holder cannot be seen."""
    what: str = ""
    """The kind of lock, such as `row lock`."""
    on: str | None = None
    """The table, or the lock's name."""
    wanted: str | None = None
    held: str | None = None
    """The two modes, in the server's words."""
    seconds: float = 0
    """How long it has waited, at least."""
    prepared: str | None = None
    """Which prepared transaction blocks, if that can be told."""


class Party(Record):
    session: int
    statement: str | None = None


class Deadlock(Record):
    """The last one that the server broke."""

    at_ns: int
    parties: tuple[Party, ...] = ()
    """Empty where the server keeps only a count."""
    victim: int | None = None
    on: str | None = None


class Replica(Record):
    """One stream of changes that this server takes from another."""

    channel: str
    source: str
    receiving: bool
    applying: bool
    running: bool
    """One of its threads lives, if only to keep trying."""
    lag_seconds: int | None = None
    """Beyond any delay that was asked for."""
    position: str = ""
    """What has been applied. It stands still while the replica is stuck."""
    error: str | None = None


class StatementTotal(Record):
    """All runs of statements that differ only in their values."""

    digest: str
    db: str | None
    text: str
    calls: int
    seconds: float
    rows: int


class Cost(Record):
    """What a look asked of the server."""

    seconds: float
    statements: int
    slowed: dict[str, float] = {}
    """The parts that are slow, and so are read only once in this many seconds."""


Extra = Literal["statements", "applications"]
"""What is read only while somebody asks for it."""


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
    """Without resting server threads and without observers. Partial if `gaps` has "sessions"."""
    transactions: tuple[Transaction, ...] | None
    prepared: tuple[str, ...] | None
    """Prepared transactions, which outlive their sessions, named as a rollback takes them."""
    named_locks: dict[str, int | None]
    lock_waits: tuple[LockWait, ...] | None
    counters: dict[str, int]
    """`queries` since start; sessions `connected` and `running` now. Less the observer's own.

    Where the server counts them, also `deadlocks`, `lock timeouts`, `refused`, `aborted` and
    `failed logins`.
    """
    gaps: dict[str, str]
    observers: tuple[Session, ...] = ()
    """The other sessions that hold an observer's lock."""
    events: tuple[str, ...] | None = ()
    """On a slot: the enabled events, if the scheduler runs."""
    replicas: tuple[Replica, ...] | None = ()
    deadlock: Deadlock | None = None
    max_connections: int | None = None
    room: int | None = None
    """How many more ordinary clients it would take, now that the observers have their places."""
    statements: tuple[StatementTotal, ...] | None = None
    """Since the server began to count. None unless they were asked for, and read."""
    asked_at: float = 0
    """When the look began, by `time.monotonic`."""
    joined_at: float = 0
    """When its connection was made, by the same clock."""
    cost: Cost | None = None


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
