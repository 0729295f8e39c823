"""Which thread of a process is blocked on which of its TCP sockets, as the kernel has it."""

import os
import platform
import struct
from contextlib import suppress
from pathlib import Path

import psutil

from probes.host import processes
from probes.host.processes import PSUTIL_FAULTS
from probes.records import ProbeError

# For each processor: the calls that take a descriptor (read, write, sendto, recvfrom), and those
# that take a list of them (poll, ppoll), as a socket with a timeout does.
_SYSTEM_CALLS = {"x86_64": ({0, 1, 44, 45}, {7, 271}), "aarch64": ({63, 64, 206, 207}, {73})}


def tasks_by_port(pid: int) -> dict[int, int]:
    """The kernel's id of the thread that waits on each local port. Raises ProbeError."""
    if not processes.HAS_PROC or platform.machine() not in _SYSTEM_CALLS:
        raise ProbeError("this system does not show what a thread is blocked on")
    try:
        ports = {
            it.fd: it.laddr[1] for it in psutil.Process(pid).net_connections("tcp") if it.laddr
        }
        found = {}
        for task in Path(f"/proc/{pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):
                if (descriptor := _awaited_descriptor(task)) in ports:
                    found[ports[descriptor]] = int(task.name)
    except (PermissionError, psutil.AccessDenied) as error:
        raise ProbeError(
            "the system lets only the process's ancestors see what its threads are blocked on "
            "(kernel.yama.ptrace_scope)"
        ) from error
    except PSUTIL_FAULTS as error:
        raise ProbeError("what its threads are blocked on cannot be read") from error
    return found


def _awaited_descriptor(task: Path) -> int:
    direct, polling = _SYSTEM_CALLS[platform.machine()]
    call, *arguments = (task / "syscall").read_text().split() or [""]
    if not call.isdecimal():
        return -1
    if int(call) in direct:
        return int(arguments[0], 16)
    if int(call) not in polling or int(arguments[1], 16) != 1:
        return -1
    with (task / "mem").open("rb", buffering=0) as memory:
        return int(struct.unpack("i", os.pread(memory.fileno(), 4, int(arguments[0], 16)))[0])
