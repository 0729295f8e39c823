"""A real OpenSSH server on loopback, with keys and configs of its own. It never reads ~/.ssh."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.support.ports import free_port
from tests.support.waiting import wait_until

HOST = "127.0.0.1"


def make_key(path, kind="ed25519", passphrase=""):
    """Give the public half."""
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-f", path], check=True)
    return Path(f"{path}.pub").read_text().strip()


class Sshd:
    """Lets this account in by `self.key`. Use it in a `with` block."""

    def __init__(self, folder):
        self.folder, self.port, self.user = folder, free_port(), getpass.getuser()
        self.home = folder / "home"
        self.home.mkdir(parents=True)
        self.key, self.authorized = folder / "client_key", folder / "authorized_keys"
        self.authorized.write_text(make_key(self.key) + "\n")
        self.host_key = make_key(folder / "host_key")
        self.log = folder / "sshd.log"
        variables = {"HOME": self.home, "ZDOTDIR": self.home}
        variables |= {name: os.environ[name] for name in ("XDG_CACHE_HOME",) if name in os.environ}
        settings = {
            "ListenAddress": f"{HOST}:{self.port}",
            "HostKey": f'"{folder / "host_key"}"',
            "AuthorizedKeysFile": f'"{self.authorized}"',
            "PidFile": "none",
            "StrictModes": "no",
            "PermitUserRC": "no",
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
            "SetEnv": " ".join(f'"{name}={value}"' for name, value in variables.items()),
            "Subsystem": "sftp internal-sftp",
        }
        (folder / "sshd_config").write_text("".join(f"{k} {v}\n" for k, v in settings.items()))

    def __enter__(self):
        program = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "these tests need OpenSSH's sshd"
        if os.geteuid() == 0:  # Only a service manager makes it otherwise.
            Path("/run/sshd").mkdir(exist_ok=True)
        command = [program, "-D", "-f", self.folder / "sshd_config", "-E", self.log]
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        wait_until(self._listens, "sshd to listen", every=0.02)
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()

    def _listens(self):
        assert self._process.poll() is None, self.log.read_text()
        with suppress(OSError), socket.create_connection((HOST, self.port)):
            return True

    @property
    def logins(self):
        return self.log.read_text().count("Accepted publickey")

    def install(self, command):
        """Make `labdeck` on this host run a shell command, from where uv and pipx would put it."""
        program = self.home / ".local" / "bin" / "labdeck"
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text(f"#!/bin/sh\n{command}\n")
        program.chmod(0o755)

    def install_labdeck(self, labdeck, config):
        self.install(f'LABDECK_CONFIG={shlex.quote(str(config))} exec {shlex.quote(labdeck)} "$@"')


class SshClient:
    """An SSH config and known_hosts in `folder`. labdeck finds them through `environment`."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.config, self.known_hosts = folder / "ssh_config", folder / "known hosts"
        self.config.touch()
        self.known_hosts.touch()
        self.environment = {"LABDECK_SSH_CONFIG": str(self.config)}

    def add(self, name, server, *, port=None, known=True, **settings):
        """A Host block for `server`, or for a relay's `port` in front of it. None omits a line."""
        port = port or server.port
        lines = {
            "HostName": HOST,
            "Port": port,
            "User": server.user,
            "IdentityFile": f'"{server.key}"',
            "IdentityAgent": "none",
            "UserKnownHostsFile": f'"{self.known_hosts}"',
            "GlobalKnownHostsFile": "none",
            **settings,
        }
        block = "".join(f"  {key} {value}\n" for key, value in lines.items() if value is not None)
        self.write(f"Host {name}\n{block}")
        if known:
            self.trust(port, server.host_key)

    def write(self, text):
        self.config.write_text(self.config.read_text() + text)

    def trust(self, port, host_key):
        self.known_hosts.write_text(f"{self.known_hosts.read_text()}[{HOST}]:{port} {host_key}\n")
