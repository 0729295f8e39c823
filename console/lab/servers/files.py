"""What a server needs on disk: its datadir, its option files and the slot's credentials."""

import asyncio
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from console.base.drafts import draft_folder, put_in_place
from console.base.errors import BadInput, LabError
from console.base.files import PRIVATE, json_bytes, private_folder, publish, replace
from console.base.hashing import sha256_bytes
from console.base.redaction import SECRETS
from console.batch.variables import DATABASES
from console.databases.option_files import option_file, read_options
from console.lab.context import Lab
from console.lab.pool import Instance, Login, Pool, Role, Slot
from console.system.cache import cache_folder, made_once
from console.system.ports import HOST
from console.system.programs import ServerEngine, answer_of, engine_of, version_of
from console.system.tools import output_of

LAB_USER = "cdc_lab"
_SERVER_GROUPS = ("mysqld", "server", "mariadb", "mariadbd", "client-server")
_DATA_OPTIONS = (
    "log-bin", "log-bin-index", "relay-log", "aria-log-dir-path", "innodb-data-home-dir",
    "innodb-log-group-home-dir", "innodb-undo-directory", "innodb-directories",
)  # fmt: skip
_LONGEST_SOCKET_PATH = 103  # macOS; Linux allows 107.
_SMALL_LOG = {"innodb-redo-log-capacity": "8M", "innodb-log-file-size": "8M"}


def options_file(instance: Instance) -> Path:
    return instance.base / "server.cnf"


def log_file(instance: Instance) -> Path:
    return instance.base / "mysqld.log"


def first_start_file(instance: Instance) -> Path:
    """SQL that the server runs as it starts. It is there until one start has succeeded."""
    return instance.base / "first-start.sql"


def engine_of_datadir(instance: Instance) -> ServerEngine:
    """Started on the other engine's datadir, a server can ruin it."""
    return "mariadb" if (instance.datadir / "aria_log_control").exists() else "mysql"


def is_initialized(instance: Instance) -> bool:
    return instance.datadir.is_dir()


def recorded_faults(instance: Instance) -> Iterator[str]:
    """Why the files on disk must not be started as this instance."""
    if not is_initialized(instance):
        yield f"{instance.datadir} does not exist; `labdeck init` makes a lab's missing servers"
        return
    auto, options = instance.datadir / "auto.cnf", options_file(instance)
    if dict(read_options(auto, ["auto"])).get("server-uuid") != instance.uuid:
        yield f"{auto}: server-uuid is not {instance.uuid}, as pool.json says"
    # The pool's ports were checked against the protected ones; this file's must be the same.
    given = list(read_options(options, _SERVER_GROUPS))
    if [it for name, it in given if name == "port"] != [str(instance.port)]:
        yield f"{options}: port is not {instance.port}, as pool.json says"
    if [Path(it).resolve() for name, it in given if name == "datadir"] != [instance.datadir]:
        yield f"{options}: datadir is not {instance.datadir}, as pool.json says"


def paths_outside_datadir(instance: Instance) -> Iterator[str]:
    """The options that put data where a copy of the datadir would miss it."""
    options = options_file(instance)
    for name, value in read_options(options, _SERVER_GROUPS):
        place = (instance.datadir / value).resolve()
        if name in _DATA_OPTIONS and not place.is_relative_to(instance.datadir):
            yield f"{options}: {name} is outside the datadir"


async def initialize(lab: Lab, mysqld: Path, slot: Slot, role: Role) -> None:
    """Make a server's files. The datadir appears last and whole, so a killed try can be redone."""
    instance, engine = slot.instance(role), await engine_of(mysqld)
    template = await _empty_datadir(lab, mysqld)
    private_folder(instance.base)
    if not slot.credentials_ref.exists():
        private_folder(slot.credentials_ref.parent)
        publish(slot.credentials_ref, json_bytes(Login(LAB_USER, secrets.token_hex(24))), PRIVATE)
    login = slot.login(role)
    if not re.fullmatch(r"\w+ [^\W_]+", f"{login.user} {login.password}", re.ASCII):
        raise BadInput(f"{slot.credentials_ref}: the user and password must be letters and digits")
    options = await _supported(mysqld, _server_options(lab.pool, instance, engine))
    replace(options_file(instance), option_file("mysqld", options))
    replace(instance.base / "client.cnf", option_file("client", _client_options(instance, login)))
    replace(first_start_file(instance), _first_start_sql(instance, login, engine))
    with draft_folder(instance.base) as draft:
        await asyncio.to_thread(shutil.copytree, template, draft, dirs_exist_ok=True)
        (draft / "auto.cnf").write_bytes(option_file("auto", {"server-uuid": instance.uuid}))
        put_in_place(draft, instance.datadir)


async def _empty_datadir(lab: Lab, mysqld: Path) -> Path:
    """Initialising takes MySQL many seconds, and copying the result a fraction of one."""
    release = sha256_bytes(f"{mysqld.resolve()} {await version_of(mysqld)}".encode())[:16]
    folder = cache_folder() / "datadirs" / release

    async def make() -> None:
        lab.progress("Initialising an empty database, once for this server program")
        # MariaDB's installer is a shell script that trips over spaces in a path.
        with tempfile.TemporaryDirectory(prefix="labdeck-") as scratch:
            options = [f"--datadir={scratch}/data", f"--tmpdir={scratch}"]
            small = {**_SMALL_LOG, "innodb-use-native-aio": "0", "performance-schema": "OFF"}
            options += [f"--{key}={it}" for key, it in (await _supported(mysqld, small)).items()]
            await output_of([*await _initializer(mysqld), *options], seconds=900)
            await asyncio.to_thread(shutil.move, f"{scratch}/data", folder / "data")

    return await made_once(folder, make) / "data"


async def _initializer(mysqld: Path) -> list[str | Path]:
    if await _supported(mysqld, {"initialize-insecure": ""}):
        return [mysqld, "--no-defaults", "--initialize-insecure"]
    prefix = mysqld.resolve().parent.parent
    folders = [f"{prefix}/bin", f"{prefix}/scripts", *os.get_exec_path()]
    if not (script := shutil.which("mariadb-install-db", path=os.pathsep.join(folders))):
        raise LabError(f"{mysqld} cannot make a datadir, and mariadb-install-db is not beside it")
    flags = ["--auth-root-socket-user=root", "--skip-test-db", "--skip-name-resolve"]
    return [script, "--no-defaults", *flags]


async def _supported(mysqld: Path, options: dict[str, str]) -> dict[str, str]:
    """Those of the options that this server's own help lists."""
    text = await answer_of(mysqld, "--no-defaults", "--verbose", "--help")
    known = set(re.findall(r"^  (?:-\w, )?--([a-z-]+)", text.replace("_", "-"), re.MULTILINE))
    if "innodb-redo-log-capacity" in known:
        known.discard("innodb-log-file-size")
    return {name: value for name, value in options.items() if name in known}


def socket_of(instance: Instance) -> Path | None:
    path = instance.base / "mysql.sock"
    return path if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH else None


def _server_options(pool: Pool, instance: Instance, engine: ServerEngine) -> dict[str, str]:
    return {
        "datadir": str(instance.datadir),
        "port": str(instance.port),
        "bind-address": HOST,
        # A server works in its datadir, so a relative path names the same file, and is short.
        "socket": str(socket_of(instance) or "../mysql.sock"),
        "pid-file": str(instance.base / "mysqld.pid"),
        "log-error": str(log_file(instance)),
        "server-id": str(instance.port),
        "mysqlx": "0",
        "log-bin": str(instance.datadir / "binlog"),
        "binlog-format": "ROW",
        "binlog-row-image": "FULL",
        "gtid-mode": "ON",
        "enforce-gtid-consistency": "ON",
        "binlog-expire-logs-seconds": "0",
        "innodb-buffer-pool-size": f"{pool.mysql_buffer_pool_mb}M",
        **dict.fromkeys(_SMALL_LOG, "32M"),
        "max-connections": str(pool.mysql_max_connections),
        **_trimmed_performance_schema(engine),
        "table-open-cache": "128",
        "table-definition-cache": "128",
        "max-allowed-packet": "16M",
        "skip-name-resolve": "ON",
        # Some twenty servers would use up the kernel's slots for asynchronous I/O.
        "innodb-use-native-aio": "0",
        # A starting server deletes temporary tables in its tmpdir, even other servers'.
        "tmpdir": str(instance.base),
        **({"character-set-server": "utf8mb4"} if engine == "mariadb" else {}),
    }


def _trimmed_performance_schema(engine: ServerEngine) -> dict[str, str]:
    """Lock holders, last statements and digests, at a fraction of the whole schema's memory."""
    histories = [
        f"events-{kind}-history{length}-size"
        for kind in ("waits", "stages", "statements", "transactions")
        for length in ("", "-long")
    ]
    unused = ["error-size", "accounts-size", "hosts-size", "users-size", "max-memory-classes"]
    unused += ["max-program-instances", "max-prepared-statements-instances"]
    settings = dict.fromkeys(histories + unused, "0") | {"digests-size": "500"}
    settings["consumer-events-statements-current"] = "ON"
    if engine == "mariadb":  # It leaves this instrument off, and allocates all else at its start.
        settings["instrument"] = "wait/lock/metadata/sql/mdl=ON"
        kinds = ("cond", "file", "mutex", "rwlock", "socket")
        settings |= {f"max-{kind}-instances": "0" for kind in kinds}
    return {"performance-schema": "ON"} | {
        f"performance-schema-{name}": value for name, value in settings.items()
    }


def _client_options(instance: Instance, login: Login) -> dict[str, str]:
    socket = socket_of(instance)
    where = {"socket": str(socket)} if socket else {"host": HOST, "port": str(instance.port)}
    return {"user": login.user, "password": login.password, **where}


def marker_statements(instance: Instance) -> list[str]:
    """MariaDB has no UUID that follows its data, so a table holds one."""
    return [
        "CREATE DATABASE IF NOT EXISTS labdeck",
        "DROP TABLE IF EXISTS labdeck.identity",
        "CREATE TABLE labdeck.identity (uuid CHAR(36) PRIMARY KEY)",
        f"INSERT INTO labdeck.identity VALUES ('{instance.uuid}')",
    ]


def lacks_marker_table(instance: Instance) -> bool:
    """As far as the files tell, which needs no connection."""
    is_due = engine_of_datadir(instance) == "mariadb" and not first_start_file(instance).exists()
    return is_due and not (instance.datadir / "labdeck" / "identity.frm").exists()


def _first_start_sql(instance: Instance, login: Login, engine: ServerEngine) -> bytes:
    """Each statement may run twice, and none goes into the binlog."""
    discarded = secrets.token_hex(24)
    SECRETS.add(discarded)
    statements = ["SET sql_log_bin = 0"]
    for host in ("localhost", HOST):
        account = f"'{login.user}'@'{host}'"
        statements += [
            f"CREATE USER IF NOT EXISTS {account} IDENTIFIED BY '{login.password}'",
            f"GRANT ALL PRIVILEGES ON *.* TO {account} WITH GRANT OPTION",
        ]
    statements += [
        f"ALTER USER 'root'@'localhost' IDENTIFIED BY '{discarded}'",
        *(f"CREATE DATABASE IF NOT EXISTS {name}" for name in DATABASES.values()),
    ]
    if engine == "mariadb":
        statements += marker_statements(instance)
    return "".join(f"{statement};\n" for statement in statements).encode()
