"""Labs of real servers for tests and benchmarks."""

import asyncio
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pymysql
import pytest

from console.base.errors import LabError
from console.batch.variables import DATABASES
from console.config import CONFIG_NAME
from console.lab.context import Lab
from console.lab.layout import POOL_NAME, write_config, write_pool
from console.lab.pool import ROLES, load_pool
from console.lab.servers.files import LAB_USER, initialize, is_initialized
from console.lab.servers.process import launch
from console.lab.slots.server_lookup import server_process
from console.lab.slots.swap import checkpoints_folder
from console.system.ports import HOST
from console.system.programs import find_server
from console.system.stopping import end_process
from tests.support.ports import free_ports
from tests.support.waiting import finish, wait_until

LABDECK = str(Path(sys.executable).with_name("labdeck"))
_OWN_DATABASES = {"mysql", "sys", "information_schema", "performance_schema", "labdeck"}
_OWN_USERS = (LAB_USER, "root", "PUBLIC")
_KILLED_AT = """
import os, sys
from screens.entry.main import main

name = sys.argv.pop(1)
def hook(event, arguments):
    target = {"os.link": 1, "os.rename": 1, "os.remove": 0}.get(event)
    if target is not None and f"{event[3:]}:{os.path.basename(arguments[target])}" == name:
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
main()
"""


class Finished(subprocess.CompletedProcess):
    @property
    def json(self):
        assert self.stdout.strip(), f"nothing on stdout: {self!r}"
        return json.loads(self.stdout)


def run_labdeck(*arguments, env=None, cwd=None, input="", timeout=600):
    """Run the installed command. `env` adds to the environment."""
    done = subprocess.run(
        [LABDECK, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        cwd=cwd,
        input=input,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    assert "a fault in labdeck:" not in done.stderr, done.stderr
    return Finished(done.args, done.returncode, done.stdout, done.stderr)


def kill_labdeck_at(step, *arguments, cwd=None):
    """Run the command, and SIGKILL it just before `link:NAME`, `rename:NAME` or `remove:NAME`."""
    command = [sys.executable, "-c", _KILLED_AT, step, *map(str, arguments)]
    killed = subprocess.run(command, cwd=cwd, capture_output=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr


def server_program(engine):
    lab = Lab()
    lab.config_path = None  # Not the developer's own default lab.
    try:
        return finish(find_server(lab, engine))
    except LabError:
        if engine == "mysql" and platform.machine() != "x86_64":
            pytest.skip(f"no build of MySQL for {platform.machine()} was found")
        raise


class LabUnderTest:
    """A folder with labdeck.toml and pool.json, and ways into its servers."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.config = self.folder / CONFIG_NAME
        self.pool = load_pool(self.folder / POOL_NAME)
        self._connections = []

    @classmethod
    def create(cls, folder, engine="mariadb", slots=1, *, start=True):
        folder.mkdir(parents=True, exist_ok=True)
        write_config(folder, server_program(engine))
        write_pool(folder / POOL_NAME, free_ports(2 * slots) if slots else [])
        made = cls(folder)
        if start:
            try:
                made.start_servers()
            except BaseException:
                made.destroy()
                raise
        return made

    def lab(self, owner="tester", **options):
        return Lab(self.config, owner=owner, **options)

    @property
    def environment(self):
        return {"LABDECK_CONFIG": str(self.config), "LABDECK_OWNER": "tester"}

    def cli(self, *arguments, env=None, **options):
        """Run labdeck on this lab as `tester`. The result also has `.json`."""
        options.setdefault("cwd", self.folder)
        return run_labdeck(*arguments, env={**self.environment, **(env or {})}, **options)

    def configure(self, toml):
        """Add settings to the config. Top-level keys come first in `toml`, as in any TOML file."""
        head, bracket, tables = self.config.read_text().partition("\n[")
        self.config.write_text(f"{head}\n{toml}\n{bracket}{tables}")

    def connect(self, slot="a", role="source", **options):
        """A pymysql connection with autocommit on, closed when the test ends."""
        connection = self._connect(self.pool.slot(slot), role, **options)
        self._connections.append(connection)
        return connection

    def sql(self, statement, slot="a", role="source"):
        """One statement's rows, on a connection that is closed at once."""
        with self._connect(self.pool.slot(slot), role) as connection:
            return execute(connection, statement)

    def _connect(self, slot, role, **options):
        address = slot.address(role)
        settings = {"user": address.user, "password": address.password, "autocommit": True}
        settings["database"] = DATABASES[role]
        return pymysql.connect(host=HOST, port=address.port, **settings | options)

    def server_pid(self, slot="a", role="source"):
        process = server_process(self.pool.slot(slot).instance(role))
        return process and process.pid

    def start_servers(self):
        """Start those that are down, with no lease."""
        finish(self._start_servers())

    async def _start_servers(self):
        lab = self.lab()
        for slot, role in self._servers():
            if not is_initialized(slot.instance(role)):
                await initialize(lab, lab.config.programs.mysqld, slot, role)
        await asyncio.gather(*(launch(lab, slot.instance(role)) for slot, role in self._servers()))

    def kill_server(self, slot="a", role="source"):
        """SIGKILL, with no lease."""
        if process := server_process(self.pool.slot(slot).instance(role)):
            assert finish(end_process(process, crash=True, seconds=120))

    def _servers(self):
        return [(slot, role) for slot in self.pool.slots for role in ROLES]

    def close_connections(self):
        for connection in self._connections:
            with suppress(pymysql.Error):
                connection.close()
        self._connections.clear()

    def destroy(self):
        self.close_connections()
        for slot, role in self._servers():
            self.kill_server(slot.id, role)
            shutil.rmtree(slot.instance(role).datadir, ignore_errors=True)
            shutil.rmtree(checkpoints_folder(self.pool, slot), ignore_errors=True)

    def borrow(self, folder):
        """The same servers, as good as new, under a fresh config in `folder`."""
        self.start_servers()
        for slot, role in self._servers():
            with self._connect(slot, role, database=None, use_unicode=False) as connection:
                _end_sessions(connection)
                connection.use_unicode = True
                _drop_leftovers(connection)
        for leftovers in (self.pool.leases_folder, self.pool.state_folder):
            shutil.rmtree(leftovers, ignore_errors=True)
        (self.pool.runtime_root / ".pool-budget.json").unlink(missing_ok=True)
        for name in (CONFIG_NAME, POOL_NAME):
            shutil.copy(self.folder / name, folder / name)
        return LabUnderTest(folder)


def execute(connection, statement, arguments=None):
    with connection.cursor() as cursor:
        cursor.execute(statement, arguments)
        return cursor.fetchall()


def _end_sessions(connection):
    def none_left():
        listed = execute(connection, "SHOW PROCESSLIST")
        others = {row[0] for row in listed if row[1] not in (b"system user", b"event_scheduler")}
        others.discard(connection.thread_id())
        for session in others:
            with suppress(pymysql.Error):
                execute(connection, f"KILL {session}")
        return not others

    wait_until(none_left, "an earlier test's sessions to end", every=0.02)
    for form, length, _, name in execute(connection, "XA RECOVER"):
        xid = f"x'{name[:length].hex()}', x'{name[length:].hex()}', {form}"
        with suppress(pymysql.Error):  # MariaDB reports an error for one that wrote nothing.
            execute(connection, f"XA ROLLBACK {xid}")


def _drop_leftovers(connection):
    for user, host in execute(connection, "SELECT user, host FROM mysql.user"):
        if user not in _OWN_USERS and not user.startswith(("mysql.", "mariadb.")):
            with suppress(pymysql.Error):
                execute(connection, "DROP USER %s@%s", (user, host))
    present = {name for (name,) in execute(connection, "SHOW DATABASES")} - _OWN_DATABASES
    for name in present:
        if name not in DATABASES.values() or execute(connection, f"SHOW TABLES FROM `{name}`"):
            execute(connection, f"DROP DATABASE `{name}`")
    for name in DATABASES.values():
        execute(connection, f"CREATE DATABASE IF NOT EXISTS {name}")
