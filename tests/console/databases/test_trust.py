"""No password goes to a distant server unasked, and a refused one is not tried again."""

import hashlib
import ssl
from contextlib import suppress

import pytest

from console.databases import observer as observing
from console.databases import trust
from console.databases.credentials import address_of, completed
from console.databases.observer import FREE_HANDSHAKES
from console.databases.urls import parse_url
from console.lab.context import Lab
from console.rules import watching
from console.watch.sources.server import configured_servers
from probes.mysql.connection import connect, disconnect
from probes.postgres import connection as pg
from probes.records import ProbeError
from probes.tls import Untrusted
from tests.support.labs import LABDECK, execute, run_labdeck
from tests.support.relay import Relay
from tests.support.rule_labs import RuleLab, fill_orders
from tests.support.terminal import Terminal

FAR = "127.1"  # It is this machine, but labdeck cannot tell.
PASSWORD = "plum-4217"


@pytest.fixture(autouse=True)
def nothing_accepted(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(observing, "RECHECK_SECONDS", 0)


class Server:
    def __init__(self, lab, role="source", clause=""):
        self.port = lab.pool.slot("a").address(role).port
        self.datadir = lab.pool.slot("a").instance(role).datadir
        self.admin = lab.connect(role=role)
        execute(self.admin, "DROP USER IF EXISTS far")
        execute(self.admin, f"CREATE USER far IDENTIFIED BY '{PASSWORD}' {clause}")
        execute(self.admin, "GRANT PROCESS ON *.* TO far")

    def url(self, port=None, host=FAR, password=PASSWORD):
        return f"mysql://far:{password}@{host}:{port or self.port}"


async def log_in(url):
    await disconnect(await connect(address_of(completed(parse_url(url)))))


def test_an_unknown_certificate_is_refused_until_it_is_accepted(mysql_lab):
    server = Server(mysql_lab)
    refused = run_labdeck("top", server.url(), "--json")
    assert (
        refused.returncode == 4 and f"labdeck trust mysql://{FAR}:{server.port}" in refused.stderr
    )
    assert run_labdeck("top", f"{server.url()}?tls=required", "--json").returncode == 0
    assert run_labdeck("trust", server.url(), "--fingerprint", "0" * 64).returncode == 4
    der = ssl.PEM_cert_to_DER_cert((server.datadir / "server-cert.pem").read_text().strip("\0"))
    assert hashlib.sha256(der).hexdigest() in run_labdeck("trust", server.url()).stdout
    assert run_labdeck("top", server.url(), "--json").returncode == 0
    run_labdeck("trust", server.url(), "--forget")
    assert run_labdeck("top", server.url(), "--json").returncode == 4


def test_a_terminal_is_asked_about_a_server_without_tls(mariadb_lab):
    url = Server(mariadb_lab).url()
    for answer, code in (("n", 4), ("y", 0)):
        with Terminal([LABDECK, "top", url, "--json"]) as terminal:
            terminal.wait_for("[y/N]")
            assert b"offers no TLS" in terminal.output
            terminal.send(answer, "enter")
            assert terminal.wait_for_exit() == code
    assert run_labdeck("top", url, "--json").returncode == 0


async def test_a_changed_certificate_or_lost_tls_is_refused(mysql_lab, mariadb_lab):
    server, plain = Server(mysql_lab), Server(mariadb_lab)
    with Relay(server.port) as relay:
        url = server.url(relay.port)
        trust.accept(parse_url(url), "0" * 64)
        with pytest.raises(Untrusted, match="not the one that was accepted"):
            await log_in(url)
        assert "has changed" in run_labdeck("trust", url).stderr
        trust.forget(parse_url(url))
        assert run_labdeck("trust", url).returncode == 0
        await log_in(url)
        relay.target_port = plain.port
        with pytest.raises(Untrusted, match="not the one that was accepted"):
            await log_in(url)
        assert run_labdeck("trust", url).returncode == 4
        assert run_labdeck("trust", url, "--fingerprint", "none").returncode == 0
        await log_in(url)


@pytest.mark.parametrize("mode", ["disable", "prefer", "require"])
async def test_only_the_url_can_waive_the_check(postgres, monkeypatch, mode):
    monkeypatch.setenv("PGSSLMODE", mode)
    with pytest.raises(Untrusted, match="labdeck trust postgresql://"):
        await pg.connect(address_of(completed(parse_url(postgres.url.replace("127.0.0.1", FAR)))))


def test_the_ledger_and_datasets_are_held_to_it_too(postgres, tmp_path):
    database = fill_orders(postgres.new_database())
    far = database.url.replace("127.0.0.1", FAR)
    lab = RuleLab(tmp_path / "lab", database)
    lab.bind("orders", url=far, table="orders", order_by="seq")
    assert "labdeck trust" in lab.trust().run_node("clean").message
    lab.set(ledger={"url": far})
    assert "labdeck trust" in lab.cli("rules", "runs").stderr
    lab.cli("trust", far)
    assert lab.run_node("clean", "c2").state == "succeeded"


def listed(folder, url):
    (folder / "labdeck.toml").write_text(f'[[servers]]\nname = "far"\nurl = "{url}"\n')
    return next(configured_servers(Lab(folder)))._observer


async def test_a_stale_password_is_tried_once_until_it_is_changed(mysql_lab, tmp_path):
    server = Server(mysql_lab, clause="FAILED_LOGIN_ATTEMPTS 2 PASSWORD_LOCK_TIME 1")
    observer = listed(tmp_path, server.url(host="127.0.0.1", password="last-years"))
    for _ in range(10):
        with pytest.raises(ProbeError, match="Access denied"):
            await observer.read()
    listed(tmp_path, server.url(host="127.0.0.1"))
    assert await observer.read()
    await observer.close()


def test_a_rule_run_sends_a_stale_password_once_however_often_it_is_asked_for(
    mariadb_lab, postgres, tmp_path
):
    server, lab = Server(mariadb_lab), RuleLab(tmp_path / "lab", postgres.new_database())
    with Relay(server.port) as relay:
        url = server.url(relay.port, "127.0.0.1", "last-years")
        lab.bind("orders", url=f"{url}/db?tls=off", table="orders")
        first, again = lab.trust().run_node("clean"), lab.run_node("clean")
        assert (first.failure, first.final, again.attempt, relay.accepted) == ("login", True, 1, 1)
    assert "Access denied" in first.message


async def test_a_listed_server_is_read_once_it_is_accepted(mariadb_lab, tmp_path):
    server = Server(mariadb_lab)
    with Relay(server.port) as relay:
        observer = listed(tmp_path, url := server.url(relay.port))
        for _ in range(10):
            with pytest.raises(Untrusted):
                await observer.read()
        assert relay.accepted == 1
        run_labdeck("trust", url)
        assert await observer.read()
        await observer.close()


async def test_a_dataset_whose_tls_fails_does_not_get_this_machine_blocked(mariadb_lab, tmp_path):
    server, lab = Server(mariadb_lab), RuleLab(tmp_path / "lab", None)
    with Relay(server.port) as relay:
        lab.bind("orders", url=f"{server.url(relay.port)}/db?tls=required", table="orders")
        (source,) = (it for it in watching.sources(lab.lab()) if it.name == "dataset orders")
        for _ in range(100):
            with suppress(ProbeError):
                await source._observer.read()
        assert relay.accepted == FREE_HANDSHAKES


async def test_an_account_that_requires_tls_logs_in_on_loopback(mysql_lab):
    server = Server(mysql_lab, clause="REQUIRE SSL")
    await log_in(server.url(host="127.0.0.1"))
    with pytest.raises(ProbeError, match="Access denied"):
        await log_in(server.url(host="127.0.0.1") + "?tls=off")


def test_an_ed25519_account_logs_in(mariadb_lab):
    server = Server(mariadb_lab)
    execute(server.admin, "INSTALL SONAME 'auth_ed25519'")
    try:
        execute(server.admin, f"ALTER USER far IDENTIFIED VIA ed25519 USING PASSWORD('{PASSWORD}')")
        assert run_labdeck("top", server.url(host="127.0.0.1"), "--json").returncode == 0
    finally:
        execute(server.admin, "DROP USER far")
        execute(server.admin, "UNINSTALL SONAME 'auth_ed25519'")
