"""The SSH link against a real OpenSSH server."""

import asyncio
import os
import subprocess
import sys
import tempfile

import pytest

from probes.records import ProbeError
from probes.ssh import login
from probes.ssh.config import SshRefusal, resolve, ssh_command
from probes.ssh.link import Link
from tests.support.relay import Relay
from tests.support.sshd import SshClient, Sshd, make_key
from tests.support.waiting import eventually, wait_until


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    with Sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture
def client(tmp_path, monkeypatch):
    made = SshClient(tmp_path / "client")
    monkeypatch.setenv("LABDECK_SSH_CONFIG", str(made.config))
    return made


@pytest.fixture
def agent(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        path = f"{folder}/agent"
        process = subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL)
        wait_until(lambda: os.listdir(folder), "the agent's socket", every=0.02)  # noqa: PTH208
        monkeypatch.setenv("SSH_AUTH_SOCK", path)
        yield lambda key: subprocess.run(["ssh-add", "-q", key], check=True)
        process.terminate()
        process.wait()


async def output_of(destination, command_line="echo hello"):
    link = Link(destination)
    try:
        async with link.run(command_line) as command:
            return await command.read_line()
    finally:
        await link.close()


async def test_commands_share_one_login_and_report_how_they_ended(sshd, client):
    client.add("rig", sshd)
    link, logins = Link("rig"), sshd.logins

    async def ending(code):
        async with link.run(f"echo trouble {code} >&2; exit {code}") as command:
            return await command.ending()

    endings = await asyncio.gather(*map(ending, range(15)))  # sshd allows ten at once.
    await link.close()
    assert endings == [(code, f"trouble {code}\n") for code in range(15)]
    assert sshd.logins == logins + 1


async def test_a_long_line_arrives_whole_behind_a_flood_of_stderr(sshd, client):
    client.add("rig", sshd)
    flood = "head -c 5000000 /dev/zero"
    assert await output_of("rig", f"{flood} >&2; {flood}; echo") == bytes(5_000_000) + b"\n"


@pytest.mark.parametrize("checking", ["ask", "no", "accept-new"])
async def test_an_unknown_host_key_is_refused_whatever_the_config_allows(sshd, client, checking):
    client.add("rig", sshd, known=False, StrictHostKeyChecking=checking)
    listed = subprocess.check_output(["ssh-keygen", "-lf", sshd.folder / "host_key"], text=True)
    logins = sshd.logins
    with pytest.raises(SshRefusal, match=r"not in known_hosts. Run `ssh rig`") as refusal:
        await output_of("rig")
    assert listed.split()[1] in str(refusal.value)
    assert (sshd.logins, client.known_hosts.read_text()) == (logins, "")


async def test_no_known_hosts_file_trusts_nobody(sshd, client):
    client.add("rig", sshd, UserKnownHostsFile="none")
    with pytest.raises(SshRefusal, match="not in known_hosts"):
        await output_of("rig")


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
async def test_a_changed_host_key_is_refused(sshd, client, tmp_path, kind):
    client.add("rig", sshd, known=False)
    client.trust(sshd.port, make_key(tmp_path / "old", kind))
    with pytest.raises(SshRefusal, match=r"host key of rig.* has changed"):
        await output_of("rig")


async def test_a_revoked_host_key_is_refused(sshd, client):
    client.add("marked", sshd)
    client.add("listed", sshd, RevokedHostKeys=f"{sshd.folder}/host_key.pub")
    with pytest.raises(SshRefusal, match="is revoked"):
        await output_of("listed")
    client.known_hosts.write_text(f"{client.known_hosts.read_text()}@revoked * {sshd.host_key}\n")
    with pytest.raises(SshRefusal, match="is revoked"):
        await output_of("marked")


async def test_known_hosts_may_be_hashed_damaged_or_use_an_alias(sshd, client):
    client.add("rig", sshd)
    client.add("aliased", sshd, known=False, HostKeyAlias="bench-7")
    subprocess.run(["ssh-keygen", "-qHf", client.known_hosts], check=True, capture_output=True)
    hashed = client.known_hosts.read_text()
    client.known_hosts.write_text(f"damaged\n{hashed}bench-7 {sshd.host_key}\n")
    assert "127.0.0.1" not in hashed
    assert await output_of("rig") == await output_of("aliased") == b"hello\n"


async def test_certificates_stand_for_the_hosts_key_and_the_users(client, tmp_path):
    authority, server = make_key(tmp_path / "authority"), Sshd(tmp_path / "certified")
    sign = ["ssh-keygen", "-qs", tmp_path / "authority", "-I", "test", "-n"]
    subprocess.run([*sign, "127.0.0.1", "-h", server.folder / "host_key.pub"], check=True)
    subprocess.run([*sign, server.user, f"{server.key}.pub"], check=True)
    certificate = (server.folder / "client_key-cert.pub").rename(tmp_path / "mine.pub")
    with (server.folder / "sshd_config").open("a") as config:
        config.write(f"HostCertificate {server.folder}/host_key-cert.pub\n")
    server.authorized.write_text(f"cert-authority {authority}\n")
    client.add("rig", server, known=False, CertificateFile=certificate)
    client.known_hosts.write_text(f"@cert-authority * {authority}\n")
    with server:
        assert await output_of("rig") == b"hello\n"


async def test_the_agent_supplies_a_key_unless_the_config_keeps_to_named_ones(sshd, client, agent):
    settings = {"IdentityAgent": None, "IdentityFile": sshd.folder / "absent"}
    client.add("rig", sshd, **settings)
    client.add("strict", sshd, **settings, IdentitiesOnly="yes")
    client.add(
        "named", sshd, IdentityAgent=None, IdentityFile=f"{sshd.key}.pub", IdentitiesOnly="yes"
    )
    with pytest.raises(SshRefusal, match=r"accepted no key .* ssh-add"):
        await output_of("rig")
    agent(sshd.key)
    assert await output_of("rig") == await output_of("named") == b"hello\n"
    with pytest.raises(SshRefusal, match="accepted no key"):
        await output_of("strict")


async def test_a_key_with_a_passphrase_does_not_stand_in_the_way(sshd, client, tmp_path):
    make_key(tmp_path / "locked", passphrase="a passphrase")
    client.write(f"Host rig\n  IdentityFile {tmp_path}/locked\n")
    client.add("rig", sshd)
    assert await output_of("rig") == b"hello\n"


async def test_jump_hosts_are_used_in_order_and_closed_with_the_link(sshd, client, tmp_path):
    with Sshd(tmp_path / "gate") as gate, Relay(gate.port) as first, Relay(gate.port) as second:
        client.add("outer", gate, port=first.port)
        client.add("inner", gate, port=second.port)
        client.add("rig", sshd, ProxyJump="outer,inner")
        assert await output_of("rig", "echo $HOME") == f"{sshd.home}\n".encode()
        assert (gate.logins, first.accepted, second.accepted) == (2, 1, 1)
        assert first.bytes_up > second.bytes_up
        await eventually(lambda: first.open_connections == 0, "the outer connection to close")


async def test_a_jump_hosts_name_may_have_tokens(client):
    client.write("Host rig\n  User bench\n  ProxyJump %r@gate-%h:2200\n")
    jump = (await resolve("rig")).jump
    assert (jump.user, jump.host, jump.port) == ("bench", "gate-rig", 2200)


async def test_a_jump_host_with_an_unknown_key_is_refused(sshd, client):
    with Relay(sshd.port) as relay:
        client.add("gate", sshd, port=relay.port, known=False)
        client.add("rig", sshd, ProxyJump="gate")
        with pytest.raises(SshRefusal, match=r"host key of gate.* not in known_hosts"):
            await output_of("rig")


async def test_jump_hosts_in_a_circle_are_refused(sshd, client):
    client.add("one", sshd, ProxyJump="two")
    client.add("two", sshd, ProxyJump="one")
    with pytest.raises(SshRefusal, match="more than 8 hosts"):
        await resolve("one")


async def test_a_proxy_command_is_used_though_it_talks_on_stderr(sshd, client):
    client.add("gate", sshd)
    client.add("rig", sshd, ProxyCommand=f"ssh -v -F {client.config} -W %h:%p gate")
    logins = sshd.logins
    assert await output_of("rig") == b"hello\n"
    assert sshd.logins == logins + 2


async def test_match_and_include_mean_what_they_mean_to_ssh(sshd, client, tmp_path):
    (tmp_path / "more").write_text('Match originalhost rig exec "test %n = rig"\n  User bench\n')
    client.write(f"Include {tmp_path}/more\n")
    client.add("rig", sshd)
    route = await resolve("rig")
    assert (route.user, route.host, route.port) == ("bench", "127.0.0.1", sshd.port)
    assert (await resolve("other@rig")).user == "other"


async def test_match_tagged_resolves_as_in_ssh_or_its_line_is_named(sshd, client):
    client.add("rig", sshd, User=None, Tag="rig")
    client.write("Match tagged rig\n  User bench\n")
    if subprocess.run(["ssh", "-GF", client.config, "rig"], capture_output=True).returncode == 0:
        assert (await resolve("rig")).user == "bench"
    else:  # OpenSSH has had tags since 9.4.
        with pytest.raises(SshRefusal, match="line 8: Bad configuration option: tag"):
            await resolve("rig")


async def test_the_configs_ciphers_are_kept_to(sshd, client):
    client.add("rig", sshd, Ciphers="aes256-ctr")
    link = Link("rig")
    assert (await link.connection()).get_extra_info("send_cipher") == "aes256-ctr"
    await link.close()


@pytest.mark.parametrize("name", ["-V", "two words", "", "a;b"])
async def test_what_is_not_a_host_name_never_reaches_ssh(client, name):
    with pytest.raises(SshRefusal, match="not the name of an SSH host"):
        await resolve(name)


async def test_a_silent_link_is_given_up_and_the_next_use_connects_afresh(
    sshd, client, monkeypatch
):
    monkeypatch.setattr(login, "KEEPALIVE_SECONDS", 0.5)
    with Relay(sshd.port) as relay:
        client.add("rig", sshd, port=relay.port)
        link = Link("rig")
        async with link.run(f"{sys.executable} -c 'input()'") as command:
            relay.stall()
            assert await command.read_line() == b""
            assert await command.ending() == (None, "")
        relay.restore()
        async with link.run("echo again") as command:
            assert await command.read_line() == b"again\n"
        await link.close()


async def test_a_host_that_does_not_answer_is_worth_another_try(sshd, client):
    with Relay(sshd.port) as relay:
        client.add("rig", sshd, port=relay.port, ConnectTimeout=1)
        relay.stall()
        with pytest.raises(ProbeError, match="no answer in time") as failure:
            await output_of("rig")
    assert not isinstance(failure.value, SshRefusal)


@pytest.mark.parametrize("kind", ["ed25519", "rsa"])
@pytest.mark.parametrize("place", ["beside its key", "in CertificateFile"])
async def test_a_certificate_on_disk_goes_with_its_key_in_the_agent(
    client, agent, tmp_path, kind, place
):
    authority, server = make_key(tmp_path / "authority"), Sshd(tmp_path / "certified")
    server.authorized.write_text(f"cert-authority {authority}\n")
    make_key(key := tmp_path / "key", kind)
    agent(key)
    key.unlink()
    sign = ["ssh-keygen", "-qs", tmp_path / "authority", "-I", "test", "-n", server.user]
    subprocess.run([*sign, f"{key}.pub"], check=True)
    if place == "beside its key":
        client.add("rig", server, IdentityAgent=None, IdentityFile=key)
    else:
        client.add("rig", server, IdentityAgent=None, CertificateFile=f"{key}-cert.pub")
    with server:
        subprocess.run([*ssh_command("rig", "-oBatchMode=yes"), "true"], check=True)
        assert await output_of("rig") == b"hello\n"
