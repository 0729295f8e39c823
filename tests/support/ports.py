"""Free loopback ports that no other test process is about to take."""

import fcntl
import os
import random
import tempfile
from functools import cache
from pathlib import Path

from console.system.ports import port_is_free

# Below the kernel's range for outgoing connections, which could take a stopped server's port.
_PORTS = range(20000, 32000)
_claimed = set()


def free_ports(count):
    """Consecutive ports, reserved for this process until it ends."""
    while True:
        first = random.SystemRandom().choice(_PORTS[:-count])
        ports = list(range(first, first + count))
        if all(_claim(port) and port_is_free(port) for port in ports):
            return ports


def free_port():
    return free_ports(1)[0]


@cache
def _claims_file():
    return (Path(tempfile.gettempdir()) / f"labdeck-test-ports-{os.geteuid()}").open("ab")


def _claim(port):
    """Lock one byte of a shared file. The kernel drops the lock with the process."""
    if port in _claimed:
        return False
    try:
        fcntl.lockf(_claims_file(), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
    except OSError:
        return False
    _claimed.add(port)
    return True
