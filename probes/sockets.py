"""This machine's TCP sockets, and which process holds each."""

import ipaddress
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal

import msgspec
import psutil

from probes import processes, socket_diag
from probes.records import ProbeError, Session, Socket, is_loopback

_State = Literal["established", "close_wait", "listen", "closing"]
_KERNEL_STATES: dict[int, _State] = {1: "established", 8: "close_wait", 10: "listen"}
_PSUTIL_STATES: dict[str, _State] = {
    psutil.CONN_ESTABLISHED: "established",
    psutil.CONN_CLOSE_WAIT: "close_wait",
    psutil.CONN_LISTEN: "listen",
}
_END = rb"([0-9A-F]{32}|[0-9A-F]{8}):([0-9A-F]{4})"
_ROW = re.compile(rb" *\d+: %b %b ([0-9A-F]{2})(?: +\S+){5} +(\d{1,20})\b" % (_END, _END))
_TIME_WAIT = b"06"


def sockets_on(ports: Collection[int]) -> list[Socket]:
    """Every socket with one of these ports at either end. Raises ProbeError."""
    if not ports:
        return []
    try:
        if not processes.HAS_PROC:
            every = (socket for pid in psutil.pids() for socket in _from_psutil(pid))
            return [s for s in every if s.local_port in ports or s.remote_port in ports]
        with suppress(OSError):  # Some sandboxes have only the table in /proc.
            return list(_from_kernel(socket_diag.rows_on(ports), ports))
        table = Path("/proc/net/tcp").read_bytes()
        with suppress(FileNotFoundError):  # A kernel without IPv6.
            table += Path("/proc/net/tcp6").read_bytes()
    except OSError as error:
        raise ProbeError(f"the socket table cannot be read: {error.strerror}") from error
    return list(parse_table(table, ports))


def parse_table(table: bytes, ports: Collection[int]) -> Iterator[Socket]:
    """Rows of /proc/net/tcp. Only lines that mention a port are parsed, as there are thousands."""
    mention = re.compile(b":(?:%b) " % b"|".join(b"%04X" % port for port in sorted(ports)))
    starts = dict.fromkeys(table.rfind(b"\n", 0, it.start()) + 1 for it in mention.finditer(table))
    found = (row for start in starts if (row := _ROW.match(table, start)) and row[5] != _TIME_WAIT)
    rows = (
        (int(it[5], 16), int(it[2], 16), int(it[4], 16), _packed(it[1]), _packed(it[3]), int(it[6]))
        for it in found
    )
    return _from_kernel(rows, ports)


def _from_kernel(rows: Iterable[socket_diag.Row], ports: Collection[int]) -> Iterator[Socket]:
    for number, local_port, remote_port, local, remote, inode in rows:
        if local_port in ports or remote_port in ports:
            state = _KERNEL_STATES.get(number, "closing")
            yield Socket(local_port, remote_port, state, _address(local), _address(remote), inode)


def sockets_of(pid: int) -> list[Socket]:
    """One process's TCP sockets; none if it is gone or hidden."""
    return list(_from_psutil(pid))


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


def _from_psutil(pid: int) -> Iterator[Socket]:
    with suppress(psutil.Error):
        for each in psutil.Process(pid).net_connections("tcp"):
            local, remote = each.laddr or ("", 0), each.raddr or ("", 0)
            state = _PSUTIL_STATES.get(each.status, "closing")
            yield Socket(
                local[1], remote[1], state, _unmapped(local[0]), _unmapped(remote[0]), 0, pid
            )


@lru_cache(maxsize=256)
def _packed(kernel_hex: bytes) -> bytes:
    words = (int(kernel_hex[at : at + 8], 16) for at in range(0, len(kernel_hex), 8))
    return b"".join(word.to_bytes(4, sys.byteorder) for word in words)


@lru_cache(maxsize=256)
def _address(packed: bytes) -> str:
    address = ipaddress.ip_address(packed)
    return str(getattr(address, "ipv4_mapped", None) or address)


def _unmapped(address: str) -> str:
    """JVMs reach IPv4 servers through IPv6 sockets."""
    return address.removeprefix("::ffff:") if "." in address else address
