"""This machine's TCP sockets, and which process holds each."""

import ipaddress
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Literal

import msgspec
import psutil

from probes.host import processes, socket_diag
from probes.records import ProbeError, Session, Socket, is_loopback

_State = Literal["established", "close_wait", "listen", "closing"]
_UNIX_CONNECTED = b"03"
_KERNEL_STATES: dict[int, _State] = {1: "established", 8: "close_wait", 10: "listen"}
_PSUTIL_STATES: dict[str, _State] = {
    psutil.CONN_ESTABLISHED: "established",
    psutil.CONN_CLOSE_WAIT: "close_wait",
    psutil.CONN_LISTEN: "listen",
}


def still_served(port: int, client_ports: Collection[int]) -> bool:
    """Whether the server on this loopback port has yet to close any of these. Raises ProbeError."""
    with suppress(OSError):
        if processes.HAS_PROC:
            states = (socket_diag.state_between("127.0.0.1", port, it) for it in client_ports)
            return any(_KERNEL_STATES.get(it) in ("established", "close_wait") for it in states)
    return any(
        it.local_port == port and it.remote_port in client_ports and it.state != "closing"
        for it in sockets_on([port])
    )


def sockets_on(ports: Collection[int]) -> list[Socket]:
    """Every socket with one of these ports at either end. Raises ProbeError."""
    if not ports:
        return []
    with suppress(OSError):  # Some sandboxes do not offer it.
        if processes.HAS_PROC:
            return [
                Socket(
                    near,
                    far,
                    _KERNEL_STATES.get(state, "closing"),
                    _address(local),
                    _address(remote),
                    inode,
                )
                for state, near, far, local, remote, inode in socket_diag.rows_on(ports)
                if near in ports or far in ports
            ]
    try:
        # Only Linux lists other accounts' sockets, and those that no process holds, to anyone.
        every = _from_psutil(None) if processes.HAS_PROC else chain(*map(sockets_of, psutil.pids()))
        return [it for it in every if it.local_port in ports or it.remote_port in ports]
    except OSError as error:
        raise ProbeError(f"the socket table cannot be read: {error.strerror}") from error


def sockets_of(pid: int) -> list[Socket]:
    """One process's TCP sockets; none if it is gone or hidden. Raises ProbeError."""
    for _ in range(3):
        try:
            return list(_from_psutil(pid))
        except (RuntimeError, SystemError) as error:  # macOS, as the process opens or ends.
            if not processes.identify(pid):
                return []
            failure = error
    raise ProbeError(f"the sockets of process {pid} cannot be read: {failure}")


def unix_clients() -> dict[str, list[int]]:
    """A number for each client of each named Unix socket. Only Linux lists them cheaply."""
    clients: dict[str, list[int]] = {}
    with suppress(OSError):
        for line in Path("/proc/net/unix").read_bytes().splitlines() if processes.HAS_PROC else ():
            fields = line.split(None, 7)
            if len(fields) == 8 and fields[5] == _UNIX_CONNECTED:
                clients.setdefault(os.fsdecode(fields[7]), []).append(int(fields[6]))
    return clients


def with_owners(sockets: Iterable[Socket], likely: Iterable[int] = ()) -> list[Socket]:
    """Fill in each socket's pid where its process can be seen. `likely` ones are tried first."""
    sockets = list(sockets)
    wanted = {f"socket:[{s.inode}]": s.inode for s in sockets if s.inode and s.pid is None}
    owners: dict[int, int] = {}
    for pid in _likely_first(likely) if wanted else ():
        for target in _open_files(pid):
            if target in wanted:
                owners[wanted.pop(target)] = pid
                if not wanted:
                    break
        if not wanted:
            break
    return [msgspec.structs.replace(s, pid=owners.get(s.inode, s.pid)) for s in sockets]


def client_endpoint(session: Session) -> tuple[str, int] | None:
    """The client's host and port. None for a Unix socket, which has no port to trace."""
    host, _, port = session.host.rpartition(":")
    return (_unmapped(host), int(port)) if host and port.isdecimal() else None


def client_pids(
    table: Iterable[Socket], sessions: Iterable[Session], port: int, likely: Iterable[int] = ()
) -> dict[int, int]:
    """The process behind each session of the server on `port`, by session id."""
    by_port = {s.local_port: s for s in table if s.remote_port == port}
    held: dict[int, Socket] = {}
    for session in sessions:
        if (client := client_endpoint(session)) and (socket := by_port.get(client[1])):
            both_loopback = is_loopback(client[0]) and is_loopback(socket.local_address)
            if both_loopback or client[0] == socket.local_address:
                held[session.id] = socket
    owned = zip(held, with_owners(held.values(), likely), strict=True)
    return {number: socket.pid for number, socket in owned if socket.pid is not None}


def _likely_first(likely: Iterable[int]) -> Iterator[int]:
    tried = dict.fromkeys(likely)
    yield from tried
    # Newest first: servers, with their many descriptors, are older than their clients.
    yield from (pid for pid in reversed(psutil.pids()) if pid not in tried)


def _open_files(pid: int) -> Iterator[str]:
    with suppress(OSError):
        folder = os.open(f"/proc/{pid}/fd", os.O_RDONLY)
        try:
            for name in os.listdir(folder):  # noqa: PTH208 (a descriptor, not a path)
                try:
                    yield os.readlink(name, dir_fd=folder)
                except FileNotFoundError:
                    continue
        finally:
            os.close(folder)


def _from_psutil(pid: int | None) -> Iterator[Socket]:
    with suppress(psutil.Error):
        for each in (
            psutil.Process(pid).net_connections("tcp")
            if pid is not None
            else psutil.net_connections("tcp")
        ):
            if each.status != psutil.CONN_TIME_WAIT:
                near, far = each.laddr or ("", 0), each.raddr or ("0.0.0.0", 0)
                state, owner = _PSUTIL_STATES.get(each.status, "closing"), getattr(each, "pid", pid)
                yield Socket(
                    near[1], far[1], state, _unmapped(near[0]), _unmapped(far[0]), 0, owner
                )


@lru_cache(maxsize=256)
def _address(packed: bytes) -> str:
    address = ipaddress.ip_address(packed)
    return str(getattr(address, "ipv4_mapped", None) or address)


def _unmapped(address: str) -> str:
    """JVMs reach IPv4 servers through IPv6 sockets."""
    return address.removeprefix("::ffff:") if "." in address else address
