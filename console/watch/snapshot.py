"""A snapshot: all that is known of a lab at one moment."""

from typing import Literal

from probes.records import (
    Cost,
    Deadlock,
    LockWait,
    Record,
    Replica,
    ServerIdentity,
    Session,
    StatementTotal,
    Transaction,
)

SNAPSHOT_VERSION: Literal[1] = 1

SlotState = Literal[
    "free", "leased", "running", "draining", "overdue", "quarantined", "dirty", "down", "unknown"
]
CaseState = Literal["waiting", "running", "draining", "done", "failed", "skipped"]


class LeaseStatus(Record):
    id: str
    owner: str
    since_ns: int
    reason: str = ""
    expires_ns: int | None = None
    run: str | None = None
    batch: bool = False
    """A batch tool took it."""
    lent: bool = False
    """A run keeps resetting the slot, and will put it back."""


class SlotStatus(Record):
    id: str
    state: SlotState
    why: str
    """One sentence: why it is in this state, and what will change that."""
    lease: LeaseStatus | None
    last_idle_ns: int | None = None


class Client(Record):
    """A connection, as the socket table shows it."""

    port: int | None
    """None on a Unix socket."""
    seconds: int
    pid: int | None = None


class Restart(Record):
    at_ns: int
    seen_ns: int


class ServerStatus(Record):
    name: str
    """`SLOT/ROLE` for a slot's server. Its sessions carry this name."""
    address: str
    state: Literal["watched", "unwatched", "down", "unknown"]
    """`unwatched`: under a lease, with no lasting client or a job that asked."""
    slot: str | None = None
    local: bool = False
    """It runs on the sampling machine, so its loopback clients do too."""
    observed_ns: int | None = None
    """When the fields below and its sessions were read. They are stale unless it is `watched`."""
    identity: ServerIdentity | None = None
    transactions: tuple[Transaction, ...] = ()
    prepared: tuple[str, ...] = ()
    named_locks: dict[str, int | None] = {}  # noqa: RUF012 (msgspec copies it)
    lock_waits: tuple[LockWait, ...] = ()
    queries_per_second: float | None = None
    connected: int | None = None
    running: int | None = None
    max_connections: int | None = None
    room: int | None = None
    """How many more ordinary clients it would take."""
    refuses: bool = False
    """It is so full that it turned labdeck away."""
    uptime_seconds: int | None = None
    missed: dict[str, int] = {}  # noqa: RUF012
    """What happened between looks since the first, such as `deadlocks`, where it is counted."""
    restart: Restart | None = None
    deadlock: Deadlock | None = None
    replicas: tuple[Replica, ...] = ()
    statements: tuple[StatementTotal, ...] = ()
    """The costliest since `statements_since_ns`. They are read only while they are asked for."""
    statements_since_ns: int | None = None
    cost: Cost | None = None
    clients: tuple[Client, ...] = ()
    """Of one that is `unwatched`."""
    incomplete: tuple[str, ...] = ()
    """Which of `sessions` and `transactions` it hid, in whole or in part."""

    def count_of(self, part: Literal["sessions", "transactions"], listed: int) -> int | None:
        """None where the list is old, or may be empty only because its rows are hidden."""
        is_known = self.state == "watched" and (listed or part not in self.incomplete)
        return listed if is_known else None


class Jvm(Record):
    """From its own counters. Sizes are bytes."""

    heap_used: int
    heap_max: int
    gc_seconds: float
    pid: int
    collector: str
    threads: int
    collections: int
    major_collections: int
    survived: int | None = None
    """What the last collection left. None before the first."""
    gc_share: float | None = None
    """Of the time since the last sample."""


class Worker(Record):
    """A process with its descendants."""

    pid: int
    kind: str
    """Such as `jvm`, `python`, `rule`, `admin`, `executor` or `supervisor`."""
    rss: int
    start: int = 0
    """With the pid, tells this process from a later one."""
    label: str = ""
    cpu: float | None = None
    """Cores used since the last sample."""
    threads: int = 0
    memory_limit: int | None = None
    """A JVM's heap limit, or a rule worker's kernel limit, in bytes."""
    sessions: int = 0
    slot: str | None = None
    lease: str | None = None
    run: str | None = None
    case: str | None = None
    jvm: Jvm | None = None
    """The newest in the tree: under a build tool, the one that runs the tests."""
    older_jvms: tuple[Jvm, ...] = ()
    jvm_unknown: str | None = None
    """Why a JVM has no figures."""

    @property
    def jvms(self) -> tuple[Jvm, ...]:
        return (self.jvm, *self.older_jvms) if self.jvm else self.older_jvms


class Milestone(Record):
    name: str
    at_ns: int


class Countdown(Record):
    label: str
    until_ns: int


class Cell(Record):
    """A case's place in its run's matrix."""

    row: str
    column: str
    outcome: str = ""
    """A word, once it has ended."""


class CaseStatus(Record):
    name: str
    state: CaseState
    slot: str | None = None
    started_ns: int | None = None
    finished_ns: int | None = None
    detail: str = ""
    milestones: tuple[Milestone, ...] = ()
    countdown: Countdown | None = None
    cause: str = ""
    """Why it failed, in one sentence."""
    cell: Cell | None = None
    cause_is_a_finding: bool = False
    """Its findings say as much as `cause` does."""
    incomplete: bool = False
    """It did not pass, but only for want of an observation."""

    @property
    def word(self) -> str:
        return "incomplete" if self.incomplete and self.state == "failed" else self.state


class LiveTable(Record):
    """Rows that a suite shows in its run's detail."""

    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


class RunStatus(Record):
    id: str
    suite: str
    owner: str
    state: Literal["running", "orphaned", "ended"]
    """`orphaned`: its supervisor is gone, and `stop` has yet to close its bundle."""
    bundle: str
    started_ns: int
    finished_ns: int | None = None
    verdict: str | None = None
    phase: str = ""
    slots: tuple[str, ...] = ()
    cases: tuple[CaseStatus, ...] = ()
    tables: tuple[LiveTable, ...] = ()
    batch: bool = False
    """A batch tool made it."""
    name: str = ""
    trends: "tuple[Diagnosis, ...]" = ()
    """What its supervisor has diagnosed by watching, which a newcomer could not know yet."""


class Waiter(Record):
    owner: str
    slot: str | None
    """None waits for any slot."""
    since_ns: int
    reason: str = ""


class RuleWork(Record):
    """A rule node that is executing, here or in a service on another host."""

    id: str
    flow: str
    node: str
    correlation: str
    host: str
    phase: str
    started_ns: int
    pid: int | None = None
    rss: int | None = None
    peak_rss: int | None = None
    memory_limit: int | None = None


class StoreStatus(Record):
    name: str
    healthy: bool
    detail: str = ""


class Gap(Record):
    """Something that could not be read, and why."""

    source: str
    reason: str


class Diagnosis(Record):
    """One sentence that names a problem's cause."""

    kind: str
    """Such as `lock_wait`. Plain text, so that a later labdeck's recording still opens."""
    message: str
    server: str | None = None
    session: int | None = None
    """For `lock_wait`, the root holder."""
    pid: int | None = None
    case: str | None = None
    run: str | None = None
    slot: str | None = None
    owner: str | None = None
    """Whose console rings."""
    since_ns: int | None = None
    """When it happened, or was first seen."""
    last_statement: str | None = None
    """Of a lock's idle holder: it leads to the code that did not commit."""

    @property
    def key(self) -> tuple[str, str | None, int | None]:
        """The same for as long as it is the same problem, however its figures change."""
        # A leak's session is only its latest example.
        is_of_session = self.server and self.kind != "connection_leak"
        return self.kind, self.server, self.session if is_of_session else self.pid


class Snapshot(Record, omit_defaults=False):
    version: Literal[1]
    host: str
    taken_ns: int
    slots: tuple[SlotStatus, ...]
    servers: tuple[ServerStatus, ...]
    sessions: tuple[Session, ...]
    workers: tuple[Worker, ...]
    unknown: tuple[Gap, ...]
    runs: tuple[RunStatus, ...] = ()
    """Runs that have not ended. Past ones are a paged query."""
    queue: tuple[Waiter, ...] = ()
    rule_work: tuple[RuleWork, ...] = ()
    stores: tuple[StoreStatus, ...] = ()
    diagnoses: tuple[Diagnosis, ...] = ()


class Reading(Record):
    """What one source adds to a snapshot."""

    slots: tuple[SlotStatus, ...] = ()
    servers: tuple[ServerStatus, ...] = ()
    sessions: tuple[Session, ...] = ()
    workers: tuple[Worker, ...] = ()
    unknown: tuple[Gap, ...] = ()
    runs: tuple[RunStatus, ...] = ()
    queue: tuple[Waiter, ...] = ()
    rule_work: tuple[RuleWork, ...] = ()
    stores: tuple[StoreStatus, ...] = ()


SessionKey = tuple[str, int]
"""A server's name and a session's id."""


class RunPage(Record):
    runs: tuple[RunStatus, ...]
    """Newest first."""
    total: int
