"""What a login to the host may do to labdeck's commands, and Ctrl-C across the link."""

import json
import signal
import subprocess
import sys

import pytest

from console.base.errors import Unknown
from console.config import Host
from console.lab.leases import queue
from console.lab.leases.store import read_lease
from console.watch.origins.remote import RemoteOrigin
from probes.ssh import link
from tests.console.watch.origins.test_remote import holders, rig, sshd  # noqa: F401
from tests.support.labs import LABDECK
from tests.support.operating import running
from tests.support.sshd import SshClient, Sshd
from tests.support.waiting import finish, wait_until


def test_config_names_a_file_on_the_host(rig):  # noqa: F811
    rig.sshd.install(f'exec {LABDECK} "$@"')
    (rig.sshd.home / "lab.toml").write_text(f'version = 1\npool = "{rig.lab.folder}/pool.json"\n')
    assert rig.cli("--config", "lab.toml", "acquire", "b").returncode == 0
    assert holders(rig.cli("--config", "lab.toml", "status", "--json").json) == [None, "ann"]
    laptop = rig.laptop / "hosts.toml"
    laptop.write_text('version = 1\n[[hosts]]\nname = "rig"\nconfig = "~/lab.toml"\n')
    assert holders(rig.cli("--config", laptop, "status", "--json").json) == [None, "ann"]


def test_a_login_in_tcsh_that_prints_half_a_line_changes_nothing(mariadb_lab, tmp_path):
    server, client = Sshd(tmp_path / "sshd"), SshClient(tmp_path / "client")
    login = server.folder / "login"
    login.write_text('printf "Welcome!"; exec tcsh -f -c "$SSH_ORIGINAL_COMMAND"')
    server.authorized.write_text(f'command="sh {login}" {server.authorized.read_text()}')
    server.install_labdeck(LABDECK, mariadb_lab.config)
    client.add("rig", server)
    word = "wow!x\\\\\nend\\"

    def cli(*arguments):
        return mariadb_lab.cli("--host=rig", *arguments, env=client.environment)

    with server:
        assert cli("acquire", "a", "--json").json["slot"] == "a"
        assert cli("status", "--json").json["slots"][0]["state"] == "leased"
        show = "import json, sys; print(json.dumps(sys.argv[1]))"
        echoed = cli("exec", "a", "--", sys.executable, "-c", show, word).stdout
    assert echoed == f"Welcome!{json.dumps(word)}\n"


def test_a_login_script_that_breaks_sftp_is_named(tmp_path):
    server, client = Sshd(tmp_path / "sshd"), SshClient(tmp_path / "client")
    server.authorized.write_text(f'command="printf Welcome; cat" {server.authorized.read_text()}')
    client.add("rig", server)

    async def open_files():
        async with RemoteOrigin(Host(name="rig"), owner="ann", readonly=True) as host, host.files():
            pass

    with server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("LABDECK_SSH_CONFIG", str(client.config))
        patch.setattr(link, "CONNECT_SECONDS", 1)
        with pytest.raises(Unknown, match="A login script that prints"):
            finish(open_files())


def test_ctrl_c_takes_a_remote_waiter_out_of_the_queue(rig):  # noqa: F811
    pool = rig.lab.pool
    assert rig.lab.cli("acquire", "a").returncode == 0
    waiting = [LABDECK, "--host=rig", "acquire", "a", "--wait", "10m"]
    with running(
        *waiting, cwd=rig.laptop, stderr=subprocess.PIPE, preexec_fn=heed_ctrl_c
    ) as waiter:
        wait_until(lambda: queue.waiters(pool), "the waiter's ticket")
        waiter.send_signal(signal.SIGINT)
        assert waiter.wait(120) == 130
    assert queue.waiters(pool) == []
    assert rig.lab.cli("release", "a").returncode == 0
    assert read_lease(pool, "a") is None


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)
