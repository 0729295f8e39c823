"""pool.json, the runtime folder that it names, and the credentials kept there."""

import os
import pwd
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from console.base.documents import convert, read_json
from console.base.errors import BadInput, LabError, Refused
from console.base.files import PRIVATE, json_bytes, private_folder, publish
from console.base.locks import locked
from console.base.redaction import SECRETS
from console.batch.variables import slot_markers, slot_variables
from console.lab.variables import server_variables
from console.system.ports import HOST
from probes.records import Address, Record

Role = Literal["source", "state"]
ROLES: tuple[Role, Role] = ("source", "state")
PROTECTED_PORTS = (3306, 13365, 13366)
_STATE_FOLDER = "labdeck"
_HELD: ContextVar[tuple[Path, ...]] = ContextVar("locked pools", default=())
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Instance(Record):
    """One of a slot's two servers."""

    port: Annotated[int, Meta(ge=1024, le=65535)]
    uuid: str
    datadir: Path

    @property
    def base(self) -> Path:
        """The folder with the server's option files, log and pid file."""
        return self.datadir.parent


class Login(Record):
    user: str
    password: str

    def __repr__(self) -> str:
        return f"Login({self.user})"


class Slot(Record):
    id: str
    credentials_ref: Path
    source: Instance
    state: Instance
    state_folder: Path | None = None
    """The pool's, once it is loaded."""

    def instance(self, role: Role) -> Instance:
        return self.source if role == "source" else self.state

    def server_name(self, role: Role) -> str:
        return f"{self.id}/{role}"

    def login(self, role: Role) -> Login:
        """Credentials are one login for both servers, or one for each role."""
        path = self.credentials_ref
        document = read_json(path, dict[str, Any])
        logins = {each: convert(document.get(each, document), Login, str(path)) for each in ROLES}
        SECRETS.add(*(login.password for login in logins.values()))
        if path.stat().st_mode & 0o077:
            raise BadInput(f"{path}: other accounts can use it; run chmod 600 on it")
        return logins[role]

    def address(self, role: Role) -> Address:
        login = self.login(role)
        return Address(HOST, self.instance(role).port, login.user, login.password)

    def markers(self) -> dict[str, str]:
        return slot_markers(self.id, self.source.port)

    def variables(self) -> dict[str, str]:
        """What a worker is told of this slot."""
        source, state = self.address("source"), self.address("state")
        return {
            **slot_variables(self.id, source, state),
            **server_variables("source", source, self.source.uuid),
            **server_variables("state", state, self.state.uuid),
        }


class Pool(Record):
    runtime_root: Path
    max_parallel: Annotated[int, Meta(ge=1)]
    mysql_buffer_pool_mb: Annotated[int, Meta(ge=32)]
    mysql_max_connections: Annotated[int, Meta(ge=4)]
    job_timeout_seconds: Annotated[float, Meta(gt=0)]
    slots: tuple[Slot, ...]
    verbatim_slots: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)
    """Each slot as pool.json spells it, which is how evidence quotes it."""

    @property
    def leases_folder(self) -> Path:
        return self.runtime_root / "leases"

    @property
    def state_folder(self) -> Path:
        """All that labdeck knows beyond the batch tools' formats."""
        return self.runtime_root / _STATE_FOLDER

    def slot(self, slot_id: str) -> Slot:
        for slot in self.slots:
            if slot.id == slot_id:
                return slot
        known = ", ".join(slot.id for slot in self.slots) or "none"
        raise BadInput(f"no slot {slot_id!r} in this pool; its slots are: {known}")

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The lock that the batch tools take too. Hold it for file changes only: never await.

        Its holder may take it again, and so make several changes as one.
        """
        if self.runtime_root in _HELD.get():
            yield
            return
        with locked(private_folder(self.runtime_root) / ".pool-lock"):
            path = self.runtime_root / ".pool-budget.json"
            if not path.exists():
                publish(path, json_bytes({"max_parallel": self.max_parallel}), PRIVATE)
            recorded = read_json(path, dict[str, Any]).get("max_parallel")
            if recorded != self.max_parallel:
                raise BadInput(
                    f"{path}: max_parallel is {recorded}, but pool.json says {self.max_parallel}; "
                    "make them equal while no slot is leased"
                )
            outside = _HELD.set((*_HELD.get(), self.runtime_root))
            try:
                yield
            finally:
                _HELD.reset(outside)

    def learn_passwords(self) -> None:
        """Teach the redactor every slot's password. A slot without one has none to leak."""
        for slot in self.slots:
            with suppress(LabError):
                slot.login("source")


def load_pool(
    path: Path, more_protected_ports: Iterable[int] = (), *, even_astray: bool = False
) -> Pool:
    document = read_json(path, dict[str, Any])
    # Relative paths start at the working directory, as they do for the batch tools.
    pool = convert(document, Pool, str(path))
    if not even_astray and runtime_beside(path, pool):
        raise Refused(_astray(path.parent.resolve(), pool.runtime_root))
    root = pool.runtime_root.resolve()
    _check_account(root)
    pool = msgspec.structs.replace(
        pool,
        runtime_root=root,
        slots=tuple(_resolved(slot, root / _STATE_FOLDER) for slot in pool.slots),
        verbatim_slots={slot["id"]: slot for slot in document["slots"]},
    )
    for field, cause in _faults(pool, {*PROTECTED_PORTS, *more_protected_ports}):
        raise BadInput(f"{path}: {cause} - at `$.{field}`")
    pool.learn_passwords()
    return pool


def runtime_beside(path: Path, pool: Pool) -> Path | None:
    """The pool's own data, if it lies beside `path` and that file names another place."""
    named = pool.runtime_root
    beside = path.resolve().parent / named.name
    if not named.is_absolute() or beside.resolve() == named.resolve():
        return None
    for instance in (slot.instance(role) for slot in pool.slots for role in ROLES):
        with suppress(OSError, ValueError):
            auto = beside / instance.datadir.relative_to(named) / "auto.cnf"
            if instance.uuid.encode() in auto.read_bytes():
                return None if named.exists() and named.samefile(beside) else beside
    return None


def _astray(folder: Path, named: Path) -> str:
    init = f"`labdeck init {shlex.quote(str(folder))}`"
    if named.exists():
        return (
            f"{folder} is a copy of the lab at {named.parent}, and names that one's servers and "
            f"leases. Use the original's config, or make the copy a lab of its own with {init}"
        )
    return f"this lab was moved from {named.parent}; {init} makes it use its data here"


def _resolved(slot: Slot, state_folder: Path) -> Slot:
    source, state = (
        Instance(each.port, each.uuid, each.datadir.resolve()) for each in (slot.source, slot.state)
    )
    return Slot(slot.id, slot.credentials_ref.resolve(), source, state, state_folder)


def _check_account(root: Path) -> None:
    # Another account may not even be able to look inside the root's parent.
    nearest = next(folder for folder in (root, *root.parents) if os.path.exists(folder))  # noqa: PTH110
    uid = nearest.stat().st_uid
    if uid != os.geteuid() and (nearest == root or not os.access(nearest, os.X_OK)):
        name = next((entry.pw_name for entry in pwd.getpwall() if entry.pw_uid == uid), uid)
        raise Refused(f"the pool at {root} belongs to the account {name}; use that account")


def _faults(pool: Pool, protected: set[int]) -> Iterator[tuple[str, str]]:
    if pool.runtime_root == pool.runtime_root.parent:
        yield "runtime_root", "the runtime root cannot be /"
    taken: set[tuple[str, object]] = set()
    for index, slot in enumerate(pool.slots):
        where, folder = f"slots[{index}]", pool.runtime_root / slot.id
        unique: dict[str, tuple[str, object]] = {"id": ("id", slot.id)}
        if not slot.id.isalnum() or slot.id in ("leases", "labdeck"):
            yield f"{where}.id", "an id is letters and digits, and is not `leases` or `labdeck`"
        if folder not in slot.credentials_ref.parents:
            yield f"{where}.credentials_ref", f"the credentials must be under {folder}"
        for role in ROLES:
            instance = slot.instance(role)
            unique[f"{role}.port"] = ("port", instance.port)
            unique[f"{role}.uuid"] = ("UUID", instance.uuid)
            for field, cause in _instance_faults(instance, folder / role, protected):
                yield f"{where}.{role}.{field}", cause
        for field, claim in unique.items():
            if claim in taken:
                yield f"{where}.{field}", f"the {claim[0]} {claim[1]} is used twice"
            taken.add(claim)


def _instance_faults(
    instance: Instance, folder: Path, protected: set[int]
) -> Iterator[tuple[str, str]]:
    if instance.port in protected:
        yield "port", f"port {instance.port} is protected"
    if not _UUID.fullmatch(instance.uuid):
        yield "uuid", "a UUID is written in lowercase, with hyphens"
    if folder not in instance.datadir.parents:
        yield "datadir", f"the datadir must be below {folder}"
