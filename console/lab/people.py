"""Who is asking. Operators share the pool's Unix account, so its name is not an owner."""

import getpass
import os
import re
import shlex
from contextlib import suppress

from console.base.errors import BadInput

OWNER_VARIABLE = "LABDECK_OWNER"
MAX_OWNER_LENGTH = 200


def checked_owner(name: str) -> str:
    owner = name.strip()
    if not owner or not owner.isprintable() or len(owner) > MAX_OWNER_LENGTH:
        raise BadInput(f"an owner is 1 to {MAX_OWNER_LENGTH} printable characters")
    return owner


def ssh_login() -> str | None:
    """What stands for an SSH login that has no name. sudo gives one."""
    connection = os.environ.get("SSH_CONNECTION", "").split()
    if len(connection) < 2 or _person() != getpass.getuser():
        return None
    address, port = connection[:2]
    # Each `ssh rig labdeck ...` of a script is a new connection, so those share by address.
    return f"{getpass.getuser()}@{address}" + (f":{port}" if _has_terminal() else "")


def is_ssh_login(owner: str) -> bool:
    return re.fullmatch(r".+@(\d+(\.\d+){3}(:\d+)?|.*:.*)", owner) is not None


def default_owner() -> str:
    return ssh_login() or _person()


def default_owner_abroad() -> str:
    """On another host, where a second laptop's user may have the same name."""
    return f"{_person()}@{os.uname().nodename.partition('.')[0]}"


def way_back(holder: str, caller: str) -> str:
    """For a refusal, where the two may be one person. Two names that people chose are not."""
    if holder == caller or not any("@" in it or it == getpass.getuser() for it in (holder, caller)):
        return ""
    return f" If that is you, from another login, add --owner {shlex.quote(holder)}."


def _person() -> str:
    return os.environ.get("SUDO_USER") or getpass.getuser()


def _has_terminal() -> bool:
    with suppress(OSError):  # tmux passes on SSH_CONNECTION, but not SSH_TTY.
        os.close(os.open("/dev/tty", os.O_RDONLY))
        return True
    return bool(os.environ.get("SSH_TTY"))
