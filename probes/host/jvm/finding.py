"""Whether a process is a JVM, where its files are, and whether it can bear being attached to."""

import os
import pwd
import re
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from probes.host import processes
from probes.host.jvm.counters import CountersFile
from probes.records import ProbeError, ProcessId, Record

_MAPPED_COUNTERS = re.compile(rb" (/[^\n]*/hsperfdata_[^/\n]+/\d+)\n")
_NO_COUNTERS = "it keeps no counters file (-XX:-UsePerfData or -XX:+PerfDisableSharedMem)"
_NO_ATTACHING = "it refuses to be attached to (-XX:+DisableAttachMechanism)"
_NOT_HOTSPOT = "it is not a HotSpot JVM"
_START_SLACK_SECONDS = 2


class AttachPoint(Record):
    socket: Path
    trigger: Path
    """While this file exists, SIGQUIT makes the JVM open the socket."""
    answers_signal: bool


def counters_of(pid: int) -> CountersFile:
    """Never the stale file of a killed JVM that had this pid. Raises ProbeError."""
    if processes.HAS_PROC:
        mapped = _mapped_files(pid)
        if not (found := _MAPPED_COUNTERS.search(mapped)):
            raise ProbeError(_NO_COUNTERS if b"/libjvm.so" in mapped else _NOT_HOTSPOT)
        return CountersFile(Path(f"/proc/{pid}/root{os.fsdecode(found[1])}"))
    if pid in listed_pids() and (started := processes.started_at(pid)):
        counters = CountersFile(_counters_folder() / str(pid))
        if counters.read().started_ms / 1000 >= started - _START_SLACK_SECONDS:
            return counters
    raise ProbeError(_NO_COUNTERS)


def listed_pids() -> list[int]:
    """This account's JVMs that keep counters, as `jps` finds them. Some may have been killed."""
    with suppress(OSError, KeyError):
        return [int(it.name) for it in _counters_folder().iterdir() if it.name.isdecimal()]
    return []


def _counters_folder() -> Path:
    return _temporary_folder() / f"hsperfdata_{pwd.getpwuid(os.geteuid()).pw_name}"


def is_jvm(pid: int) -> bool:
    """By what it has loaded, whatever it calls itself."""
    with suppress(ProbeError):
        return b"/libjvm.so" in _mapped_files(pid) if processes.HAS_PROC else bool(counters_of(pid))
    return False


def attach_point(process: ProcessId) -> AttachPoint:
    """Raises ProbeError unless this is a live JVM of this account that allows attaching."""
    pid, seen = process.pid, processes.read_process(process.pid)
    if seen is None or seen.id != process:
        raise ProbeError("it has ended")
    if seen.state in "Tt":
        raise ProbeError("it is suspended")
    try:
        if psutil.Process(pid).uids().effective != os.geteuid():
            raise ProbeError("it belongs to another account")
        return _point_by_proc(pid) if processes.HAS_PROC else _point_by_counters(pid)
    except processes.PSUTIL_FAULTS as error:
        raise ProbeError("it has ended, or is hidden") from error


def _point_by_proc(pid: int) -> AttachPoint:
    if not is_jvm(pid):
        raise ProbeError(_NOT_HOTSPOT)
    try:
        allowed = counters_of(pid).read().attachable
    except ProbeError:
        options = [*processes.command_line(pid), *(processes.environment(pid) or {}).values()]
        allowed = not any("-XX:+DisableAttachMechanism" in it for it in options)
    if not allowed:
        raise ProbeError(_NO_ATTACHING)
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    status = dict(line.partition(":")[::2] for line in lines)
    inner_pid = status.get("NSpid", str(pid)).split()[-1]
    catches = bool(int(status["SigCgt"], 16) >> (signal.SIGQUIT - 1) & 1)
    return _point(Path(f"/proc/{pid}/root/tmp"), inner_pid, catches and _has_dispatcher(pid))


def _has_dispatcher(pid: int) -> bool:
    """A JVM that is still starting has no such thread, and nor has a child that it just forked."""
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):
            if (task / "comm").read_bytes().startswith(b"Signal Dispatch"):
                return True
    return False


def _point_by_counters(pid: int) -> AttachPoint:
    # The counters are readable only once the JVM is up. Under -Xrs its socket is there by then.
    if not counters_of(pid).read().attachable:
        raise ProbeError(_NO_ATTACHING)
    return _point(_temporary_folder(), str(pid), "-Xrs" not in processes.command_line(pid))


def _point(folder: Path, pid: str, answers_signal: bool) -> AttachPoint:
    return AttachPoint(folder / f".java_pid{pid}", folder / f".attach_pid{pid}", answers_signal)


def _temporary_folder() -> Path:
    """On Linux, HotSpot takes no notice of TMPDIR."""
    return Path("/tmp" if processes.HAS_PROC else tempfile.gettempdir())


def _mapped_files(pid: int) -> bytes:
    try:
        return Path(f"/proc/{pid}/maps").read_bytes()
    except PermissionError as error:
        raise ProbeError("it belongs to another account") from error
    except OSError as error:
        raise ProbeError("it has ended") from error
