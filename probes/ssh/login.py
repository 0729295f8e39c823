"""Logging in to an SSH host, with the user's own config, keys, agent and known_hosts."""

import asyncio
import copy
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import asyncssh
from asyncssh.encryption import get_encryption_algs
from asyncssh.kex import get_kex_algs
from asyncssh.mac import get_mac_algs

from probes.records import ProbeError
from probes.ssh.config import Route, SshRefusal, resolve

CONNECT_SECONDS = 20.0
# A link that stays silent for about four of these is given up.
KEEPALIVE_SECONDS = 4.0
_DEFAULT_PORT = 22
_ALGORITHMS = {
    "kexalgorithms": ("kex_algs", get_kex_algs),
    "ciphers": ("encryption_algs", get_encryption_algs),
    "macs": ("mac_algs", get_mac_algs),
}


@contextmanager
def translated() -> Iterator[None]:
    """Turn the library's and the network's errors into ProbeError."""
    try:
        yield
    except asyncssh.Error as error:
        raise ProbeError(error.reason) from error
    except TimeoutError as error:
        raise ProbeError("no answer in time") from error
    except ConnectionRefusedError as error:
        raise ProbeError("connection refused") from error
    except OSError as error:
        raise ProbeError(error.strerror or str(error) or "connection lost") from error


class _HostKeyWitness(asyncssh.SSHClient):
    """Accepts no key that known_hosts lacks, and keeps its fingerprint for the message."""

    fingerprint = ""

    def validate_host_public_key(
        self, host: str, addr: str, port: int, key: asyncssh.SSHKey
    ) -> bool:
        self.fingerprint = f" ({key.get_algorithm()} {key.get_fingerprint()})"
        return False


async def connect(destination: str) -> asyncssh.SSHClientConnection:
    """Raises SshRefusal, or ProbeError where another try may succeed."""
    return await _connect(await resolve(destination))


async def _connect(route: Route) -> asyncssh.SSHClientConnection:
    jump = await _connect(route.jump) if route.jump else None
    try:
        with translated():
            async with asyncio.timeout(route.connect_seconds or CONNECT_SECONDS):
                connection = await _log_in(route, jump)
    except BaseException:
        if jump:
            jump.abort()
        raise
    if jump:
        connection.set_tunnel(jump)  # Closing the connection then closes its jump host's.
    return connection


async def _log_in(
    route: Route, jump: asyncssh.SSHClientConnection | None
) -> asyncssh.SSHClientConnection:
    trusted, authorities, revoked = _known_keys(route)
    witness = _HostKeyWitness()
    # The library takes stderr for part of the SSH stream, and its closing for the stream's end.
    proxy = route.proxy_command and ["sh", "-c", f"({route.proxy_command}\n) 2>/dev/null; :"]
    try:
        async with _own_keys(route) as keys:
            return await asyncssh.connect(
                route.host,
                route.port,
                config=None,
                tunnel=jump,
                proxy_command=proxy,
                username=route.user,
                client_factory=lambda: witness,
                known_hosts=(trusted, authorities, revoked),
                host_key_alias=route.key_alias,
                x509_trusted_certs=None,
                x509_trusted_cert_paths=None,
                client_keys=keys or None,
                agent_path=None,
                gss_host=None,
                # Logs, answers and tunnelled results are text that shrinks well.
                compression_algs=["zlib@openssh.com", "zlib", "none"],
                keepalive_interval=KEEPALIVE_SECONDS,
                **_allowed_algorithms(route),
            )
    except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed) as error:
        if isinstance(error, asyncssh.KeyExchangeFailed) and "host key" not in error.reason:
            raise SshRefusal(f"{route.name} has no algorithm in common: {error.reason}") from error
        raise _untrusted(route, witness.fingerprint, error.reason, bool(trusted)) from error
    except asyncssh.PermissionDenied as error:
        raise SshRefusal(
            f"{route.name} accepted no key for {route.user}. labdeck logs in by key only: "
            "load one with ssh-add, or name one without a passphrase in IdentityFile"
        ) from error
    except socket.gaierror as error:
        raise ProbeError(f"no address for {route.host}: {error.strerror}") from error


def _untrusted(route: Route, fingerprint: str, reason: str, was_known: bool) -> SshRefusal:
    key = f"the host key of {route.name}{fingerprint}"
    if "revoked" in reason:
        return SshRefusal(f"{key} is revoked")
    if was_known:
        return SshRefusal(
            f"{key} has changed since it was put in known_hosts, so labdeck will not log in. "
            f"Find out why; `ssh {route.name}` shows which line to remove if the change is genuine"
        )
    return SshRefusal(
        f"{key} is not in known_hosts. Run `ssh {route.name}` once, and check its fingerprint"
    )


def _known_keys(route: Route) -> tuple[list[asyncssh.SSHKey], ...]:
    known = asyncssh.SSHKnownHosts()
    for path in route.known_hosts:
        with suppress(OSError):
            for line in path.read_text(errors="replace").splitlines():
                with suppress(ValueError):  # ssh passes over a damaged line too.
                    known.load(line)
    port = None if route.key_alias or route.port == _DEFAULT_PORT else route.port
    trusted, authorities, revoked = map(
        list, known.match(route.key_alias or route.host, "", port)[:3]
    )
    if route.revoked_keys:
        try:
            listed = asyncssh.read_public_key_list(route.revoked_keys)
            if not listed and route.revoked_keys.read_bytes().startswith(b"SSHKRL"):
                raise ValueError("labdeck reads a list of public keys, not a KRL")
        except (OSError, ValueError) as error:
            raise SshRefusal(f"RevokedHostKeys {route.revoked_keys}: {error}") from error
        revoked += listed
    return trusted, authorities, revoked


@asynccontextmanager
async def _own_keys(route: Route) -> AsyncIterator[list[asyncssh.SSHKeyPair]]:
    """The keys to offer: the agent's, then those in files that need no passphrase."""
    from_files: list[asyncssh.SSHKeyPair] = []
    named: set[bytes] = set()
    for path in route.identities:
        with suppress(OSError, ValueError):
            from_files += asyncssh.load_keypairs([asyncssh.read_private_key(path)])
        for public in (path, f"{path}.pub"):
            with suppress(OSError, ValueError):
                named.add(asyncssh.read_public_key(public).public_data)
    agent = asyncssh.SSHAgentClient(route.agent) if route.agent else None
    try:
        held: list[asyncssh.SSHKeyPair] = []
        if agent:
            with suppress(OSError, ValueError):
                held += await agent.get_keys()
        # Named keys first: a server counts each key that it turns down as a failed try.
        others = [] if route.identities_only else held
        keys = [
            *(key for key in held if key.key_public_data in named),
            *from_files,
            *(key for key in others if key.key_public_data not in named),
        ]
        yield [*_certified(route, [*held, *from_files]), *keys]
    finally:
        if agent:
            agent.close()


def _certified(route: Route, keys: list[asyncssh.SSHKeyPair]) -> Iterator[asyncssh.SSHKeyPair]:
    """Each certificate on disk with its key, be that in a file or in the agent."""
    beside = (f"{it}".removesuffix(".pub") + "-cert.pub" for it in route.identities)
    for path in (*route.certificates, *beside, *route.identities):
        with suppress(OSError, ValueError):
            certificate = asyncssh.read_certificate(str(path))
            for key in [it for it in keys if it.key_public_data == certificate.key.public_data][:1]:
                certified = copy.copy(key)
                certified.set_certificate(certificate)
                yield certified


def _allowed_algorithms(route: Route) -> dict[str, Any]:
    allowed = {}
    for setting, (argument, available) in _ALGORITHMS.items():
        allowed[argument] = [it for it in route.algorithms[setting] if it.encode() in available()]
        if not allowed[argument]:
            raise SshRefusal(f"labdeck has none of the SSH config's {setting} for {route.name}")
    return allowed
