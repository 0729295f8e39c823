"""A slot's fingerprint, and the differences between two."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal

from console.base.hashing import sha256_bytes
from console.base.redaction import SECRETS
from console.base.text import shortened
from console.base.waiting import all_ended
from console.lab.pool import ROLES, Instance, Role, Slot
from console.lab.slots.idle import SlotObserver
from console.lab.slots.server_lookup import server_process
from probes.mysql.contents import write_counts
from probes.mysql.fingerprint import ServerFingerprint, read_fingerprint
from probes.records import ProbeError, Record

SETTINGS = ("variable", "persisted variable")
_SECONDS = 15.0
_LONGEST_VALUE = 200
_PORTS = ("port", "report_port", "server_id")


class Fingerprint(Record):
    version: Literal[1]
    at_ns: int
    servers: dict[Role, ServerFingerprint]
    unread: dict[Role, str] = {}  # noqa: RUF012 (msgspec copies it)
    """Why a server is missing."""
    writes: str | None = None
    """The same for as long as both servers run on and nothing is written to them."""

    def gaps(self) -> Iterator[str]:
        yield from (f"{role}: {reason}" for role, reason in self.unread.items())
        for role, server in self.servers.items():
            yield from (f"{role} {kind}s: {reason}" for kind, reason in server.gaps.items())


class Blame(Record):
    """The lease under which something changed."""

    owner: str
    lease: str
    run: str | None = None

    def __str__(self) -> str:
        return f"under {self.owner}'s lease {self.lease}" + (
            f", run {self.run}" if self.run else ""
        )


class SlotChange(Record):
    server: Role
    kind: str
    name: str
    before: tuple[str, ...] | None
    """None if it did not exist."""
    after: tuple[str, ...] | None
    by: Blame | None = None

    @property
    def subject(self) -> str:
        return f"{self.server} {self.kind} {self.name}"

    def sides(self) -> tuple[str | None, str | None]:
        """Before and after, each without what they have in common."""
        if self.before is None or self.after is None:
            return _whole(self.kind, self.before), _whole(self.kind, self.after)
        return (
            _joined([it for it in self.before if it not in self.after]),
            _joined([it for it in self.after if it not in self.before]),
        )

    def how(self) -> str:
        before, after = self.sides()
        if before is None:
            how = "is new" + (f": {after}" if self.kind not in ("table", "schema") else "")
        elif after is None:
            how = "is gone"
        elif self.kind in SETTINGS:
            how = f"is {after}, was {before}"
        else:
            told = (("has", after), ("no longer has", before))
            how = "; ".join(f"{verb} {it}" for verb, it in told if it != _joined(()))
        return how

    def __str__(self) -> str:
        return f"{self.subject} {self.how()}" + (f" ({self.by})" if self.by else "")


async def take_fingerprint(slot: Slot) -> Fingerprint:
    """It connects to both servers, so no job may be at work. It never raises."""
    at_ns = time.time_ns()
    servers: dict[Role, ServerFingerprint] = {}
    unread: dict[Role, str] = {}

    async def read(role: Role) -> list[object]:
        instance, select = slot.instance(role), partial(observer.select, role)
        check = await observer.check_server(role)
        try:
            if not (check.identified and check.reading):
                raise ProbeError(check.reason)
            counts = await write_counts(select)
            found = await read_fingerprint(select, check.reading.identity.engine)
        except ProbeError as error:
            unread[role] = SECRETS.text(str(error))
            return []
        servers[role] = _portable(found, instance)
        return [server_process(instance), counts]

    async with SlotObserver(slot, _SECONDS) as observer:
        counts = await all_ended(map(read, ROLES))
    writes = None if unread else sha256_bytes(repr(counts).encode())[:32]
    return Fingerprint(1, at_ns, servers, unread, writes)


def changes_between(before: Fingerprint, after: Fingerprint) -> list[SlotChange]:
    """Settings come first. What either could not read is left out."""
    found = []
    for role in (it for it in ROLES if it in before.servers and it in after.servers):
        olds, news = before.servers[role].parts, after.servers[role].parts
        for kind in olds.keys() & news.keys():
            old, new = olds[kind], news[kind]
            # A variable that only one side has came with a version or a plugin, which are listed.
            names = old.keys() & new.keys() if kind == "variable" else old.keys() | new.keys()
            found += [
                SlotChange(role, kind, name, old.get(name), new.get(name))
                for name in names
                if old.get(name) != new.get(name)
            ]
    return sorted(found, key=lambda it: (it.kind not in SETTINGS, it.kind == "table", it.subject))


def _portable(found: ServerFingerprint, instance: Instance) -> ServerFingerprint:
    """Without this server's own place, port and UUID, so that two slots can be compared."""

    def portable(name: str, value: str) -> str:
        if name in _PORTS and value == str(instance.port):
            return "{port}"
        return value.replace(str(instance.base), "{folder}").replace(instance.uuid, "{uuid}")

    parts = dict(found.parts)
    if "variable" in parts:
        variables = parts["variable"].items()
        parts["variable"] = {name: (portable(name, value),) for name, (value,) in variables}
    return ServerFingerprint(parts, found.gaps)


def _whole(kind: str, facts: tuple[str, ...] | None) -> str | None:
    if facts is None:
        return None
    return "present" if kind == "table" or not facts else _joined(facts)


def _joined(facts: Sequence[str]) -> str:
    text = SECRETS.text(", ".join(it or "''" for it in facts)) or "nothing"
    return shortened(text, _LONGEST_VALUE)
