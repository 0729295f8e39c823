"""Free loopback ports."""

import random
import socket
from collections.abc import Collection
from itertools import islice

from console.base.errors import Refused

HOST = "127.0.0.1"


def port_is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def pick_free_ports(count: int, among: range, taken: Collection[int]) -> list[int]:
    """In ascending order. From a random place, since a stopped server's port looks free."""
    start = random.randrange(len(among))
    usable = (port for port in (*among[start:], *among[:start]) if port not in taken)
    ports = sorted(islice(filter(port_is_free, usable), count))
    if len(ports) < count:
        raise Refused(f"fewer than {count} loopback ports are free from {among[0]} to {among[-1]}")
    return ports
