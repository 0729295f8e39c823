"""Linux's sock_diag, which picks TCP sockets by port inside the kernel. See sock_diag(7).

It costs a fraction of /proc/net/tcp, where the kernel formats every socket as text.
"""

import os
import socket
import struct
from collections.abc import Collection, Iterator

Row = tuple[int, int, int, bytes, bytes, int]
"""The kernel's state number, the local and remote port, their packed addresses, and the inode."""

_AF_NETLINK, _NETLINK_SOCK_DIAG = 16, 4
# The older of two requests, which finds IPv4 and IPv6 sockets in one walk of the kernel's table.
_TCP_SOCKETS, _DUMP_REQUEST, _FILTER = 18, 0x301, 1
_JUMP, _LOCAL_PORT_IS, _REMOTE_PORT_IS = 1, 11, 12
_ALL_BUT_TIME_WAIT = 0xFFF & ~(1 << 6)
_MOST_PORTS_IN_A_FILTER = 256  # The kernel tries them one by one on each socket.
_HEADER = struct.Struct("=IHH8x")
_REQUEST = struct.Struct("=52xI4x")
_ONE_REQUEST, _NO_COOKIE = 1, (0xFFFFFFFF, 0xFFFFFFFF)
_LOOKUP = struct.Struct("=B3x4s16s16s4xII8x")
_STEP = struct.Struct("=BBH")
_ANSWER = struct.Struct("=BB2x4s16s16s28xI")


def rows_on(ports: Collection[int]) -> Iterator[Row]:
    """The sockets on these ports, and maybe others. Raises OSError where it is not offered."""
    only = _filter(ports) if len(ports) <= _MOST_PORTS_IN_A_FILTER else b""
    body = _REQUEST.pack(_ALL_BUT_TIME_WAIT) + only
    with socket.socket(_AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(body), _TCP_SOCKETS, _DUMP_REQUEST) + body)
        for family, state, both_ports, local, remote, inode in _answers(kernel):
            local_port, remote_port = struct.unpack("!HH", both_ports)
            size = 4 if family == socket.AF_INET else 16
            yield state, local_port, remote_port, local[:size], remote[:size], inode


def state_between(address: str, local_port: int, remote_port: int) -> int:
    """Of one IPv4 connection's end, else of the listener there, with no walk of the table.

    Raises OSError where there is neither, or it is not offered.
    """
    both_ports, packed = struct.pack("!HH", local_port, remote_port), socket.inet_aton(address)
    body = _LOOKUP.pack(socket.AF_INET, both_ports, packed, packed, *_NO_COOKIE)
    with socket.socket(_AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(body), _TCP_SOCKETS, _ONE_REQUEST) + body)
        for _, state, *_ in _answers(kernel):
            return state
    raise OSError("the kernel gave no answer")


def _filter(ports: Collection[int]) -> bytes:
    """A program for the kernel. Ending on its last byte accepts; jumping past that rejects."""
    program = _STEP.pack(_JUMP, 4, 8)
    for port in ports:
        for test in (_LOCAL_PORT_IS, _REMOTE_PORT_IS):
            accept = _STEP.pack(_JUMP, 4, 4 + len(program))
            program = _STEP.pack(test, 8, 12) + _STEP.pack(0, 0, port) + accept + program
    return struct.pack("=HH", 4 + len(program), _FILTER) + program


def _answers(kernel: socket.socket) -> Iterator[tuple[int, int, bytes, bytes, bytes, int]]:
    while True:
        data, at = kernel.recv(1 << 15), 0
        while at < len(data):
            length, kind, _ = _HEADER.unpack_from(data, at)
            if kind != _TCP_SOCKETS:  # The end, or an error: both carry an error number.
                (code,) = struct.unpack_from("=i", data, at + _HEADER.size)
                if code:
                    raise OSError(-code, os.strerror(-code))
                return
            yield _ANSWER.unpack_from(data, at + _HEADER.size)
            at += (length + 3) & ~3
