"""The PostgreSQL that labdeck keeps for itself where the config names no ledger."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from console.base import files
from console.base.documents import read_state
from console.base.drafts import put_in_place
from console.base.errors import LabError
from console.base.locks import is_locked, locked
from console.base.redaction import SECRETS
from console.base.waiting import Tries
from console.system.ports import HOST, pick_free_ports, port_is_free
from console.system.spawning import spawn_detached
from console.system.stopping import send_signal
from probes.host.processes import identify
from probes.records import Address, Record

USER, DATABASE = "labdeck", "postgres"
_PORTS = range(10000, 13000)
PATIENCE_SECONDS = 120
PORT_ATTEMPTS = 3


class _Login(Record):
    version: Literal[1]
    password: str
    port: int


class PrivateServer:
    """One cluster in `folder`, on loopback, behind a password. Its methods block.

    Every process of the server inherits a lock, so the lock alone says whether it runs,
    whatever became of the process that started it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.log = folder / "server.log"
        self._cluster = folder / "cluster"
        self._pid_file = self._cluster / "data" / "postmaster.pid"
        self._login = folder / "login.json"
        self._alive = folder / "alive.lock"

    @property
    def exists(self) -> bool:
        return (self._cluster / "data").is_dir()

    def address(self) -> Address | None:
        """Where it answers, or None while it does not. This starts nothing."""
        if not (is_locked(self._alive) and "ready" in self._pid_lines()[7:]):
            return None
        login = read_state(self._login, _Login)
        if login is None:
            raise LabError(f"{self._login} is missing, and with it the ledger's password")
        SECRETS.add(login.password)
        return Address(HOST, login.port, USER, login.password, DATABASE)

    def start(self, postgres: Path) -> Address:
        """Make the cluster if need be and start it, unless another process has."""
        with locked(files.private_folder(self.folder) / "change.lock"):
            if address := self._address_once_up():
                return address
            login = read_state(self._login, _Login) or _Login(1, secrets.token_hex(24), 0)
            SECRETS.add(login.password)
            for _ in range(PORT_ATTEMPTS):
                # The same port as before, where it is free, keeps running services connected.
                if not (login.port and port_is_free(login.port)):
                    login = _Login(1, login.password, pick_free_ports(1, _PORTS, ())[0])
                files.replace(self._login, files.json_bytes(login))
                if not self.exists:
                    self._create(postgres.resolve().with_name("initdb"), login.password)
                self._launch(postgres, login.port)
                if address := self._address_once_up():
                    return address
            raise self._failure("did not start")

    def stop(self) -> bool:
        """Shut it down cleanly. Say whether it was running."""
        if not self.exists:
            return False
        with locked(self.folder / "change.lock"):
            if self._address_once_up() is None:
                return False
            send_signal(identify(int(self._pid_lines()[0])), signal.SIGINT)
            self._wait(lambda: not is_locked(self._alive), "did not stop")
            return True

    def _pid_lines(self) -> list[str]:
        try:
            return [line.strip() for line in self._pid_file.read_text().splitlines()]
        except FileNotFoundError:
            return []

    def _address_once_up(self) -> Address | None:
        self._wait(lambda: self.address() or not is_locked(self._alive), "is not answering")
        return self.address()

    def _wait(self, condition: Callable[[], object], otherwise: str) -> None:
        if not any(condition() for _ in Tries(PATIENCE_SECONDS, every=0.05)):
            raise self._failure(otherwise)

    def _create(self, initdb: Path, password: str) -> None:
        unfinished, password_file = self._cluster / "unfinished", self._cluster / "password"
        shutil.rmtree(unfinished, ignore_errors=True)
        files.replace(files.private_folder(self._cluster) / password_file.name, password.encode())
        if account := _other_account():
            for path in (self._cluster, password_file):
                os.chown(path, account.pw_uid, account.pw_gid)
        options = ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        options += [f"--username={USER}", "--pwfile={}/password", "--pgdata={}/unfinished"]
        failed = self._spawn(initdb, options).wait()
        password_file.unlink()
        if failed:
            raise self._failure("could not be created")
        put_in_place(unfinished, self._cluster / "data")

    def _launch(self, postgres: Path, port: int) -> None:
        self._pid_file.unlink(missing_ok=True)  # Stale: nothing holds the lock.
        settings = {"listen_addresses": HOST, "port": port, "unix_socket_directories": ""}
        options = [f"--{name}={value}" for name, value in settings.items()]
        # A failed statement's text and detail can quote cell values.
        options += ["--log_min_error_statement=panic", "--log_min_messages=log"]
        self._spawn(postgres, ["-D", "{}/data", *options])

    def _spawn(self, program: Path, options: list[str]) -> subprocess.Popen[bytes]:
        """Start a program that holds the lock. `{}` in an option is the cluster's folder."""
        with locked(self._alive) as alive, files.open_private(self.log) as log:
            descriptor = os.open(self._cluster, os.O_RDONLY)
            cluster = self._cluster.absolute()
            identity: dict[str, Any] = {}
            if account := _other_account():
                identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
                # Hand that account this one folder, and open none of root's above it.
                if (handed := Path(f"/proc/self/fd/{descriptor}")).exists():
                    cluster = handed
            try:
                return spawn_detached(
                    [program, *(option.replace("{}", str(cluster)) for option in options)],
                    stdout=log,
                    stderr=log,
                    cwd="/",
                    env={"PATH": os.defpath, "LC_ALL": "C"},
                    pass_fds=(alive, descriptor),
                    **identity,
                )
            except OSError as error:
                who = f"the account {account.pw_name}" if account else "this account"
                cause = f"{who} cannot run {program}: {error.strerror}"
                raise LabError(f"{cause}; name another as programs.postgres") from error
            finally:
                os.close(descriptor)

    def _failure(self, what: str) -> LabError:
        last = " ".join(self.log.read_text(errors="replace").splitlines()[-3:])
        return LabError(f"the ledger's PostgreSQL {what}. {self.log} ends: {last}")


def _other_account() -> pwd.struct_passwd | None:
    """Who runs the server for root, whom PostgreSQL refuses."""
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")
