"""`labdeck top`'s way to real servers: logins, TLS, sockets, tunnels and bad links."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import aclosing

import psutil
import pytest
from msgspec.structs import replace

from console.base.errors import BadInput, Refused, Unknown
from console.config import Watch
from console.databases.credentials import completed
from console.databases.observer import FREE_HANDSHAKES, observer_of
from console.databases.urls import parse_url
from console.lab.context import Lab
from console.rules.ledger.private_server import PrivateServer
from console.watch.origins.single_server import SingleServerOrigin
from console.watch.sampler import Sampler
from console.watch.sources.server import configured_servers
from probes.records import ProbeError
from tests.support.labs import LABDECK, execute, run_labdeck
from tests.support.ports import free_port
from tests.support.relay import Relay
from tests.support.rules import Database, program
from tests.support.sshd import SshClient, Sshd
from tests.support.terminal import Terminal

PASSWORD = "lab%7%(x)s"


class Watched:
    """A slot's server, with an account `watcher` and one session of this process."""

    def __init__(self, lab):
        self.lab, self.port = lab, lab.pool.slot("a").address("source").port
        self.session = lab.connect()
        execute(self.session, "CREATE USER watcher IDENTIFIED BY %s", (PASSWORD,))
        execute(self.session, "GRANT PROCESS ON *.* TO watcher")

    def url(self, options="", *, port=None, password=PASSWORD):
        login = f"watcher:{password}" if password else "watcher"
        return f"mysql://{login}@127.0.0.1:{port or self.port}?{options}"

    def own_session(self, sessions):
        return next(it for it in sessions if it.id == self.session.thread_id())


@pytest.fixture
def mariadb(mariadb_lab):
    return Watched(mariadb_lab)


@pytest.fixture
def mysql(mysql_lab):
    return Watched(mysql_lab)


@pytest.fixture(scope="module")
def secure_postgres(tmp_path_factory):
    """A PostgreSQL with a certificate for `localhost` only, and that certificate's path."""
    folder = tmp_path_factory.mktemp("secure")
    cluster = PrivateServer(folder)
    try:
        database = Database(cluster.start(program("postgres")))
        data = folder / "cluster" / "data"
        key, certificate = data / "server.key", data / "server.crt"
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost".split()  # noqa: SIM905
        subprocess.run([*request, "-keyout", key, "-out", certificate], check=True)
        key.chmod(0o600)
        shutil.chown(key, data.stat().st_uid)
        database.execute("ALTER SYSTEM SET ssl = on")
        cluster.stop()
        yield Database(cluster.start(program("postgres"))), certificate
    finally:
        cluster.stop()


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    with Sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture
def ssh_link(sshd, tmp_path, monkeypatch):
    """A relay in front of the SSH host `gate`."""
    client = SshClient(tmp_path / "client")
    monkeypatch.setenv("LABDECK_SSH_CONFIG", str(client.config))
    with Relay(sshd.port) as relay:
        client.add("gate", sshd, port=relay.port)
        client.add("stranger", sshd, known=False)
        yield relay


def top(url, ssh=None):
    return SingleServerOrigin(parse_url(url), ssh=ssh, interval_seconds=0.25)


async def next_where(snapshots, condition):
    async with asyncio.timeout(120):
        while not condition(snapshot := await anext(snapshots)):
            pass
    return snapshot


def states(snapshot):
    return [server.state for server in snapshot.servers]


def test_one_sample_names_the_client_process_and_hides_the_password(mariadb):
    done = run_labdeck("top", mariadb.url(), "--json")
    (session,) = done.json["sessions"]
    assert (session["id"], session["pid"]) == (mariadb.session.thread_id(), os.getpid())
    assert (done.returncode, done.json["slots"], done.json["unknown"]) == (0, [], [])
    assert PASSWORD not in done.stdout + done.stderr


def test_a_postgres_sample_names_the_client_process(postgres):
    async def sample():
        connection = await postgres.connect()
        sessions = run_labdeck("top", postgres.url, "--json").json["sessions"]
        assert [it["pid"] for it in sessions if it["id"] == connection.get_server_pid()] == [
            os.getpid()
        ]
        await connection.close()

    asyncio.run(sample())


def test_the_password_comes_from_the_environment_or_the_option_file(mariadb, tmp_path):
    def sample(**env):
        return run_labdeck(
            "top", mariadb.url(password=None), "--json", env={"HOME": str(tmp_path), **env}
        )

    assert sample(LABDECK_PASSWORD=PASSWORD).returncode == 0
    (tmp_path / ".my.cnf").write_text(f"[client]\npassword={PASSWORD}\n")
    assert sample().returncode == 0
    refused = sample(LABDECK_PASSWORD="not%the%one")
    assert refused.returncode == 3
    assert "Access denied" in refused.json["unknown"][0]["reason"]
    assert "not%the" not in refused.stdout + refused.stderr


def test_a_terminal_is_asked_for_the_password(mariadb):
    with Terminal([LABDECK, "top", mariadb.url(password=None), "--json"]) as terminal:
        terminal.wait_for(f"Password for watcher at 127.0.0.1:{mariadb.port}:")
        terminal.send(PASSWORD, "enter")
        assert terminal.wait_for_exit() == 0
        assert b'"state":"watched"' in terminal.output
        assert PASSWORD.encode() not in terminal.output


def test_half_a_password_is_not_repeated_as_an_extra_argument():
    done = run_labdeck("top", "mysql://ann:two", "halves@127.0.0.1:1")
    assert done.returncode == 2
    assert "halves" not in done.stderr


def test_a_mysql_url_loads_no_other_driver(mariadb):
    script = (
        "import asyncio, sys, console.cli.remote\n"
        "from console.watch.origins.single_server import SingleServerOrigin\n"
        "from console.databases.urls import parse_url\n"
        "origin = SingleServerOrigin(parse_url(input()), ssh=None, interval_seconds=1)\n"
        "asyncio.run(origin.check_login())\n"
        "print(*{'asyncmy', 'asyncpg', 'asyncssh'} & set(sys.modules))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], input=mariadb.url(), text=True)
    assert loaded.split() == ["asyncmy"]


async def test_without_the_grant_it_names_it(mariadb):
    execute(mariadb.session, "REVOKE PROCESS ON *.* FROM watcher")
    snapshot = await top(mariadb.url()).sample()
    assert states(snapshot) == ["watched"]
    assert "GRANT PROCESS" in snapshot.unknown[0].reason


async def test_mysql_is_reached_over_tls_where_it_offers_it(mysql):
    authority = mysql.lab.pool.slot("a").instance("source").datadir / "ca.pem"
    execute(mysql.session, "ALTER USER watcher REQUIRE SSL")
    for options in ("tls=preferred", "tls=required", f"tls=verify-ca&ca={authority}"):
        await top(mysql.url(options)).check_login()
    for options, cause in {
        "tls=off": "Access denied",
        "tls=verify": "certificate verify failed",
        f"ca={authority}": "mismatch",
    }.items():
        with pytest.raises(Unknown, match=cause):
            await top(mysql.url(options)).check_login()


@pytest.mark.parametrize(
    ("engine", "options", "password"),
    [
        ("mariadb", "tls=required", PASSWORD),
        ("mysql", "tls=verify", PASSWORD),
    ],
)
async def test_retries_do_not_get_this_machine_blocked(request, engine, options, password):
    server = request.getfixturevalue(engine)
    with Relay(server.port) as relay:
        url = server.url(options, port=relay.port, password=password)
        observer = observer_of("listed", lambda: completed(parse_url(url)))
        for _ in range(100):
            with pytest.raises(ProbeError):
                await observer.read()
        assert FREE_HANDSHAKES <= relay.accepted < 50


async def test_a_server_without_tls_is_read_unless_tls_is_required(postgres):
    await top(f"{postgres.url}?tls=preferred").check_login()
    with pytest.raises(Unknown, match="rejected SSL upgrade"):
        await top(f"{postgres.url}?tls=required").check_login()


async def test_a_server_that_once_offered_tls_is_never_read_without(secure_postgres, postgres):
    secure, _ = secure_postgres
    with Relay(secure.address.port) as relay:
        url = replace(parse_url(f"{secure.url}?tls=preferred"), port=relay.port)
        observer = observer_of("pg", lambda: completed(url))
        await observer.read()
        assert secure.rows("SELECT count(*) FROM pg_stat_ssl WHERE ssl") == [(1,)]
        await observer.close()
        relay.target_port = postgres.address.port
        with pytest.raises(ProbeError, match="rejected SSL upgrade"):
            await observer.read()


async def test_a_certificate_is_checked_against_the_servers_name_in_a_tunnel_too(
    secure_postgres, ssh_link
):
    secure, certificate = secure_postgres
    by_address = f"{secure.url}?sslmode=verify-full&sslrootcert={certificate}"
    for ssh in (None, "gate"):
        await top(by_address.replace("127.0.0.1", "localhost"), ssh).check_login()
        with pytest.raises(Unknown, match="mismatch"):
            await top(by_address, ssh).check_login()


def test_a_bad_ca_file_is_named(tmp_path):
    with pytest.raises(BadInput, match=r"ca\.pem: No such file"):
        top(f"mysql://127.0.0.1:1?ca={tmp_path}/ca.pem")
    (tmp_path / "ca.pem").write_text("not a certificate")
    with pytest.raises(BadInput, match="holds no certificate"):
        top(f"mysql://127.0.0.1:1?ca={tmp_path}/ca.pem")


async def test_the_wrong_kind_of_server_is_told_so(mariadb, sshd):
    for url in (f"postgres://127.0.0.1:{mariadb.port}", f"mysql://127.0.0.1:{sshd.port}"):
        with pytest.raises(Unknown, match="does not answer as"):
            await top(f"{url}?tls=preferred").check_login()
    with pytest.raises(Unknown, match=str(mariadb.port)):
        await top(f"postgres://127.0.0.1:{mariadb.port}?tls=off").check_login()


@pytest.mark.parametrize("ssh", [None, "gate"])
async def test_unix_sockets(mariadb, postgres, ssh_link, ssh):
    ((path,),) = execute(mariadb.session, "SELECT @@socket")
    assert mariadb.own_session((await top(mariadb.url(f"socket={path}"), ssh).sample()).sessions)
    port = postgres.address.port
    with (
        tempfile.TemporaryDirectory() as folder,
        Relay(port, unix_socket=f"{folder}/.s.PGSQL.{port}") as relay,
    ):
        assert states(await top(f"{postgres.url}?host={folder}", ssh).sample()) == ["watched"]
        assert relay.accepted == 1


async def test_a_tunnel_comes_back_after_a_cut_and_traces_no_local_process(mariadb, ssh_link):
    async with aclosing(top(mariadb.url(), "gate").snapshots()) as snapshots:
        live = await next_where(snapshots, lambda it: states(it) == ["watched"])
        assert live.servers[0].address == f"127.0.0.1:{mariadb.port}"
        assert mariadb.own_session(live.sessions).pid is None
        ssh_link.cut()
        stale = await next_where(snapshots, lambda it: "no tunnel through gate" in str(it.unknown))
        assert states(stale) == ["unknown"]
        assert mariadb.own_session(stale.sessions)
        ssh_link.restore()
        await next_where(snapshots, lambda it: states(it) == ["watched"])


async def test_a_tunnel_says_which_part_failed(mariadb, ssh_link):
    with pytest.raises(Unknown, match="gate cannot reach the server: Connection refused"):
        await top(mariadb.url(port=free_port()), "gate").check_login()
    with pytest.raises(Refused, match="not in known_hosts"):
        await top(mariadb.url(), "stranger").check_login()


async def test_a_listed_server_that_stalls_is_dropped_and_holds_up_no_other(
    mariadb, postgres, tmp_path
):
    with Relay(mariadb.port) as relay:
        (tmp_path / "labdeck.toml").write_text(
            f'[watch]\ndeadline_seconds = 2\n[[servers]]\nname = "far"\npassword = "{PASSWORD}"\n'
            f'url = "{mariadb.url(port=relay.port, password=None)}"\n'
            f'[[servers]]\nname = "pg"\nurl = "{postgres.url}"\n'
        )
        sampler = Sampler(configured_servers(Lab(tmp_path)), Watch(interval_seconds=0.25))
        async with aclosing(sampler.snapshots()) as snapshots:
            await next_where(snapshots, lambda it: states(it) == ["watched", "watched"])
            relay.stall()
            stale = await next_where(
                snapshots,
                lambda it: (
                    "no answer within 2 s" in str(it.unknown)
                    and states(it) == ["unknown", "watched"]
                ),
            )
            assert stale.servers[0].observed_ns < stale.servers[1].observed_ns
            relay.restore()
            await next_where(snapshots, lambda it: states(it) == ["watched", "watched"])
            assert relay.accepted > 1


def test_a_listed_servers_bad_url_names_the_file_and_the_entry(tmp_path):
    (tmp_path / "labdeck.toml").write_text('[[servers]]\nname = "far"\nurl = "db:3306"\n')
    with pytest.raises(BadInput, match=r"labdeck\.toml: \[\[servers\]\] far: a server's URL"):
        list(configured_servers(Lab(tmp_path)))


def test_a_password_typed_in_the_url_leaves_the_arguments(mariadb_lab):
    with Terminal([LABDECK, "top", Watched(mariadb_lab).url()]) as terminal:
        terminal.wait_for("cdc_lab")
        arguments = psutil.Process(terminal.pid).cmdline()
    assert arguments[-2:] == ["top", "[REDACTED]"]
