"""The programs that are compared, each set to a 1 s refresh and to show its session list."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from console.base.hashing import sha256_bytes
from console.system.cache import cache_folder, made_once
from tests.support.labs import LABDECK
from tests.support.terminal import Terminal
from tests.support.waiting import finish

REQUIREMENTS = ("Dolphie==6.18.0", "pg_activity==3.6.2", "psycopg[binary]==3.3.11")


@dataclass(frozen=True)
class Program:
    command: list
    environment: dict
    show_idle: str = ""
    """The key that makes it list idle sessions too."""
    to_the_end: tuple = ()
    scroll: tuple = ()
    """Two keys that, from the end of the list, scroll it by one line and back."""

    def start(self):
        return Terminal(list(map(str, self.command)), env=self.environment)


def labdeck_top(address, scheme="mysql"):
    url = f"{scheme}://{address.user}@{address.host}:{address.port}"
    # The arrow keys would move only the cursor, which is less work than Dolphie's scroll.
    keys = {"to_the_end": ("end",), "scroll": ("pageup", "end")}
    return Program([LABDECK, "top", url], {"LABDECK_PASSWORD": address.password}, **keys)


@contextmanager
def dolphie(address, home, panels="processlist"):
    """Its update check goes to a loopback port that is held closed, and it looks up no name."""
    (home / "hosts").write_text("127.0.0.1=localhost\n")
    (home / "dolphie.cnf").write_text("[dolphie]\n")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        command = [
            installed() / "bin/dolphie",
            *("--host", address.host, "--port", address.port, "--user", address.user),
            *("--refresh-interval", 1, "--panels", panels),
            *("--config-file", home / "dolphie.cnf", "--host-cache-file", home / "hosts"),
            *("--pypi-repo", f"http://127.0.0.1:{closed.getsockname()[1]}/"),
        ]
        environment = {"DOLPHIE_PASSWORD": address.password, "HOME": str(home), "no_proxy": "*"}
        click, ctrl_end = "\x1b[<0;40;20M\x1b[<0;40;20m", "\x1b[1;5F"
        yield Program(command, environment, "i", (click, ctrl_end), ("up", "down"))


def pg_activity(address, home):
    login = ["-h", address.host, "-p", address.port, "-U", address.user, "-d", address.database]
    command = [installed() / "bin/pg_activity", *login, "--refresh", 1]
    return Program(command, {"PGPASSWORD": address.password, "HOME": str(home)})


@cache
def installed(requirements=REQUIREMENTS):
    """An environment of their own, on the same Python as labdeck."""
    release = sha256_bytes(repr((sys.version, requirements)).encode())[:16]
    folder = cache_folder() / "benchmark-peers" / release

    async def install():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [folder / "bin/pip", "install", "--quiet", *requirements]
        subprocess.run(pip, stdout=sys.stderr, check=True)

    return finish(made_once(folder, install))
