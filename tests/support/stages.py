"""A server of any engine that a test may make as sick as it likes."""

import asyncio
import shutil
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pymysql
import pytest
from msgspec.structs import replace

from console.databases.urls import parse_url
from console.lab.servers.files import options_file
from console.rules.ledger.private_server import PrivateServer
from console.watch.origins.single_server import SingleServerOrigin
from tests.support.labs import LabUnderTest, execute, run_labdeck
from tests.support.rules import Database, program
from tests.support.waiting import wait_until

ENGINES = ("mariadb", "mysql", "postgresql")
LIMIT, ROWS = 120, 600
_COM_QUERY = 3
_TABLES = (
    "CREATE TABLE stock (id INT PRIMARY KEY, n INT)",
    "CREATE TABLE notes (id INT PRIMARY KEY)",
    f"INSERT INTO stock VALUES {', '.join(f'({it}, 0)' for it in range(ROWS))}",
)


class MysqlClient:
    def __init__(self, connection):
        self.raw, self.id = connection, connection.thread_id()

    def run(self, *statements):
        return [execute(self.raw, it) for it in statements][-1]

    def start(self, statement):
        """Send a statement that is expected to wait."""
        self.raw._execute_command(_COM_QUERY, statement)

    def finish(self):
        self.raw._read_query_result()

    def close(self):
        with suppress(pymysql.Error):
            self.raw.close()


class PostgresClient:
    def __init__(self, database, loop):
        self._loop = loop
        self.raw = self._begin(database.connect()).result()
        self.id = self.raw.get_server_pid()

    def _begin(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def run(self, *statements):
        return [self._begin(self.raw.fetch(it)).result() for it in statements][-1]

    def start(self, statement):
        self._started = self._begin(self.raw.execute(statement))

    def finish(self):
        self._started.result()

    def close(self):
        self._loop.call_soon_threadsafe(self.raw.terminate)


class Stage:
    """Has the tables `stock`, with rows, and `notes`."""

    def __init__(self):
        self._clients = []

    def client(self, *statements, **options):
        self._clients.append(client := self._connect(**options))
        if statements:
            client.run(*statements)
        return client

    def waiter(self, statement, *before):
        """A client whose statement has begun to wait."""
        client = self.client(*before)
        client.start(statement)
        self.await_waiting(client)
        return client

    def close_clients(self):
        while self._clients:
            self._clients.pop().close()

    def origin(self, url=None, interval_seconds=0.25):
        url = parse_url(url or self.url)
        return SingleServerOrigin(url, ssh=None, interval_seconds=interval_seconds)

    def sample(self, url=None):
        return run_labdeck("top", url or self.url, "--json").json

    def cpu_seconds(self):
        """Of the server's living processes, finer than in ticks."""
        root = psutil.Process(self.pid)
        used = 0
        for process in (root, *root.children()):
            with suppress(OSError):
                used += time.clock_gettime(~process.pid << 3 | 2)
        return used


class MysqlStage(Stage):
    """Its slot's second server can be made a replica."""

    def __init__(self, folder, engine, limit=LIMIT, options=""):
        super().__init__()
        self.engine, self.limit = engine, limit
        self.lab = LabUnderTest.create(folder, engine)
        self.address = self.lab.pool.slot("a").address("source")
        self.url = self._url("source")
        self.table = "shop.stock"
        with options_file(self.lab.pool.slot("a").source).open("a") as file:
            file.write(f"max-connections={limit}\ninnodb-lock-wait-timeout=900\n")
            file.write(f"innodb-flush-log-at-trx-commit=2\nsync-binlog=0\n{options}\n")
        self.restart()

    def _url(self, role):
        it = self.lab.pool.slot("a").address(role)
        return f"mysql://{it.user}:{it.password}@{it.host}:{it.port}"

    @property
    def pid(self):
        return self.lab.server_pid()

    def _connect(self, role="source", **options):
        options = {"database": "shop", "ssl_disabled": True} | options
        return MysqlClient(self.lab.connect(role=role, **options))

    def reset(self):
        self.close_clients()
        with suppress(pymysql.Error):
            self.lab.sql("STOP REPLICA", role="state")
        self.lab.sql("RESET REPLICA ALL", role="state")
        (self.lab.folder / "again").mkdir(exist_ok=True)
        self.lab.borrow(self.lab.folder / "again")
        self._make_tables("source")

    def _make_tables(self, role):
        self.client("CREATE DATABASE shop", "USE shop", *_TABLES, role=role, database=None).close()

    def ordinary_login(self):
        self.lab.sql("CREATE USER IF NOT EXISTS clerk IDENTIFIED BY 'for clerks'")
        login = {"user": "clerk", "password": "for clerks", "database": None}
        self.client(**login, ssl_disabled=False).close()  # MySQL wants TLS for the first.
        return login

    def restart(self):
        pid = self.pid
        self.lab.kill_server()
        with suppress(psutil.Error):
            psutil.Process(pid).wait(60)  # MySQL takes an unreaped one for alive.
        self.lab.start_servers()

    def await_waiting(self, *clients):
        def all_wait():
            listed = admin.run("SHOW PROCESSLIST")
            waiting = {row[0] for row in listed if "lock" in (row[6] or "")}
            waiting |= {row[0] for row in admin.run(_WAITING)}
            return waiting >= {it.id for it in clients}

        admin = self._connect()
        wait_until(all_wait, "the statements to wait", every=0.15)
        admin.close()

    def replica(self):
        """Its URL, and a client on it."""
        self._make_tables("state")
        self.lab.sql("CREATE USER copier IDENTIFIED BY 'for copying'")
        self.lab.sql("GRANT REPLICATION SLAVE ON *.* TO copier")
        status = "SHOW BINARY LOG STATUS" if self.engine == "mysql" else "SHOW MASTER STATUS"
        name, position, *_ = self.lab.sql(status)[0]
        it = self.address
        change = (
            f"CHANGE MASTER TO MASTER_HOST='{it.host}', MASTER_PORT={it.port}, "
            "MASTER_USER='copier', MASTER_PASSWORD='for copying', "
            f"MASTER_LOG_FILE='{name}', MASTER_LOG_POS={position}"
        )
        if self.engine == "mysql":
            change = change.replace("MASTER TO", "REPLICATION SOURCE TO")
            change = change.replace("MASTER_", "SOURCE_") + ", SOURCE_AUTO_POSITION=0, SOURCE_SSL=1"
        return self._url("state"), self.client(change, "START REPLICA", role="state")

    def destroy(self):
        self.lab.destroy()


_WAITING = (
    "SELECT trx_mysql_thread_id FROM information_schema.INNODB_TRX WHERE trx_state = 'LOCK WAIT'"
)


class PostgresStage(Stage):
    engine, table = "postgresql", "stock"

    def __init__(self, folder, limit=LIMIT):
        super().__init__()
        self.limit = limit
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._server = PrivateServer(folder / "primary")
        self._standby = PrivateServer(folder / "standby")
        self._database = Database(self._server.start(program("postgres")))
        self.url, self.address = self._database.url, self._database.address
        settings = {"max_connections": limit, "max_prepared_transactions": 2, "fsync": "off"}
        settings["shared_preload_libraries"] = "pg_stat_statements"
        for name, value in settings.items():
            self._database.execute(f"ALTER SYSTEM SET {name} = {value}")
        self._database.execute("CREATE EXTENSION pg_stat_statements")
        # Hundreds of SCRAM logins would keep a core busy.
        password = f"ALTER ROLE CURRENT_USER PASSWORD '{self.address.password}'"
        self._database.execute(f"SET password_encryption = md5; {password}")
        rules = next(folder.rglob("pg_hba.conf"))
        rules.write_text(rules.read_text().replace("scram-sha-256", "md5"))
        self.restart()

    @property
    def pid(self):
        return int(next(self._server.folder.rglob("postmaster.pid")).read_text().split()[0])

    def _connect(self, database=None):
        return PostgresClient(database or self._database, self._loop)

    def reset(self):
        self.close_clients()
        self._standby.stop()
        others = (
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
        )

        def is_alone():
            with suppress(Exception):  # It may still be full.
                return not self._database.rows(others)

        wait_until(is_alone, "earlier sessions to end")
        for (name,) in self._database.rows("SELECT gid FROM pg_prepared_xacts"):
            self._database.execute(f"ROLLBACK PREPARED '{name}'")
        self._database.execute(";".join(["DROP TABLE IF EXISTS stock, notes", *_TABLES]))

    def ordinary_login(self):
        self._database.execute(
            "DROP ROLE IF EXISTS clerk; SET password_encryption = md5; "
            "CREATE ROLE clerk LOGIN PASSWORD 'clerk'"
        )
        return {"database": Database(replace(self.address, user="clerk", password="clerk"))}

    def restart(self):
        self._server.stop()
        self._server.start(program("postgres"))

    def await_waiting(self, *clients):
        def all_wait():
            waiting = self._database.rows("SELECT pid FROM pg_locks WHERE NOT granted")
            return {pid for (pid,) in waiting} >= {it.id for it in clients}

        wait_until(all_wait, "the statements to wait", every=0.05)

    def replica(self):
        self._server.stop()
        shutil.rmtree(self._standby.folder, ignore_errors=True)
        shutil.copytree(self._server.folder, self._standby.folder)
        data, it = next(self._standby.folder.rglob("PG_VERSION")).parent, self.address
        (data / "standby.signal").touch()
        with (data / "postgresql.auto.conf").open("a") as file:
            login = f"host={it.host} port={it.port} user={it.user} password={it.password}"
            file.write(f"primary_conninfo = '{login}'\nmax_standby_streaming_delay = -1\n")
        owner = next(self._server.folder.rglob("PG_VERSION")).stat()
        for path in (data.parent, *data.parent.rglob("*")):
            shutil.chown(path, owner.st_uid, owner.st_gid)
        self._server.start(program("postgres"))
        self._standby.start(program("postgres"))
        standby = Database(self._standby.address())
        return standby.url, self.client(database=standby)

    def destroy(self):
        self.close_clients()
        self._standby.stop()
        self._server.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)


@contextmanager
def staged(folder, engine, **options):
    is_postgres = engine == "postgresql"
    stage = (
        PostgresStage(folder, **options) if is_postgres else MysqlStage(folder, engine, **options)
    )
    try:
        stage.reset()
        yield stage
    finally:
        stage.destroy()


@pytest.fixture(scope="session")
def stages(tmp_path_factory):
    """Gives the stage of an engine, as good as new. It is started when first asked for."""
    made = {}

    def stage_of(engine):
        if engine in made:
            made[engine].reset()
        else:
            made[engine] = started.enter_context(staged(tmp_path_factory.mktemp(engine), engine))
        return made[engine]

    with ExitStack() as started:
        yield stage_of


@pytest.fixture(params=ENGINES)
def stage(request, stages):
    made = stages(request.param)
    yield made
    made.close_clients()
