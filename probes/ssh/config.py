"""How to reach an SSH host, as the system's own `ssh` works it out from the user's config."""

import asyncio
import getpass
import os
import re
import socket
from pathlib import Path

from probes.records import ProbeError, Record

CONFIG_VARIABLE = "LABDECK_SSH_CONFIG"
MAX_JUMPS = 8


class SshRefusal(ProbeError):
    """Trying again will not help: the config, a host key or the login has to change."""


class Route(Record):
    name: str
    """As the user gave it."""
    host: str
    port: int
    user: str
    key_alias: str | None
    known_hosts: tuple[Path, ...]
    revoked_keys: Path | None
    identities: tuple[Path, ...]
    certificates: tuple[Path, ...]
    identities_only: bool
    agent: str | None
    algorithms: dict[str, list[str]]
    connect_seconds: float | None
    proxy_command: str | None
    jump: "Route | None"


def ssh_command(destination: str, *options: str) -> list[str]:
    """The system's `ssh`, with the config that labdeck uses. A remote command may follow."""
    config = os.environ.get(CONFIG_VARIABLE)
    return ["ssh", *(("-F", config) if config else ()), *options, "--", destination]


async def resolve(destination: str, *options: str, jumps_left: int = MAX_JUMPS) -> Route:
    """Ask `ssh -G`, so that Include, Match and whatever comes next mean what they mean to it."""
    if not re.fullmatch(r"[\w@.:%/\[\]+=][\w@.:%/\[\]+=-]*", destination):
        raise SshRefusal(f"{destination!r} is not the name of an SSH host")
    listed = await _ask_ssh(destination, options)
    setting = {key: values[0] for key, values in listed.items() if values[0] != "none"}
    name = destination.removeprefix("ssh://")
    tokens = {
        "%": "%",
        "d": str(Path.home()),
        "h": setting["hostname"],
        "k": setting.get("hostkeyalias", setting["hostname"]),
        "l": socket.gethostname(),
        "n": setting.get("host", name),
        "p": setting["port"],
        "r": setting["user"],
        "u": getpass.getuser(),
    }

    def paths(*values: str) -> tuple[Path, ...]:
        expanded = (_expanded(os.path.expandvars(it), tokens) for it in values if it != "none")
        return tuple(Path(it).expanduser() for it in expanded)

    jump = None
    if hops := setting.get("proxyjump"):
        if jumps_left == 0:
            raise SshRefusal(f"ProxyJump for {name} goes through more than {MAX_JUMPS} hosts")
        earlier, _, last = _expanded(hops, tokens).rpartition(",")
        through = ("-J", earlier) if earlier else ()
        last = f"ssh://{last.removeprefix('ssh://')}"
        jump = await resolve(last, *through, jumps_left=jumps_left - 1)
    if setting.get("proxyusefdpass") == "yes":
        raise SshRefusal(f"the SSH config for {name} has ProxyUseFdpass, which labdeck lacks")
    # `ssh -G` joins these with spaces, which a path may hold too.
    files = " ".join(setting.get(key, "") for key in ("userknownhostsfile", "globalknownhostsfile"))
    proxy_command = setting.get("proxycommand")
    return Route(
        name=name,
        host=setting["hostname"],
        port=int(setting["port"]),
        user=setting["user"],
        key_alias=setting.get("hostkeyalias"),
        known_hosts=tuple(Path(it).expanduser() for it in re.split(r" +(?=[/~])", files.strip())),
        revoked_keys=next(iter(paths(*listed.get("revokedhostkeys", ()))), None),
        identities=paths(*listed.get("identityfile", ())),
        certificates=paths(*listed.get("certificatefile", ())),
        identities_only=setting.get("identitiesonly") == "yes",
        agent=_agent(listed.get("identityagent", ["SSH_AUTH_SOCK"])[0]),
        algorithms={key: setting[key].split(",") for key in ("kexalgorithms", "ciphers", "macs")},
        connect_seconds=float(setting.get("connecttimeout", 0)) or None,
        proxy_command=proxy_command and _expanded(proxy_command, tokens),
        jump=jump,
    )


async def _ask_ssh(destination: str, options: tuple[str, ...]) -> dict[str, list[str]]:
    try:
        process = await asyncio.create_subprocess_exec(
            *ssh_command(destination, "-G", "-T", *options),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
    except FileNotFoundError as error:
        raise SshRefusal("`ssh` is not on PATH; install the OpenSSH client") from error
    output, complaint = map(os.fsdecode, await process.communicate())
    if process.returncode:
        raise SshRefusal(f"ssh cannot resolve {destination}: {'; '.join(complaint.splitlines())}")
    listed: dict[str, list[str]] = {}
    for line in output.splitlines():
        key, _, value = line.partition(" ")
        listed.setdefault(key, []).append(value)
    return listed


def _expanded(text: str, tokens: dict[str, str]) -> str:
    try:
        return re.sub("%(.)", lambda found: tokens[found[1]], text)
    except KeyError as error:
        raise SshRefusal(f"labdeck lacks %{error.args[0]}, in the SSH config's {text}") from error


def _agent(setting: str) -> str | None:
    if setting == "SSH_AUTH_SOCK" or setting.startswith("$"):
        return os.environ.get(setting.removeprefix("$")) or None
    return None if setting == "none" else setting
