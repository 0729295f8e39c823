"""The parent's side: start a worker, watch it, and say how it ended. It never loads a row."""

import asyncio
import os
import re
import shutil
import signal
import tempfile
import time
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from console.base.errors import BadInput, LabError, Unknown
from console.base.files import private_folder
from console.base.redaction import SECRETS
from console.base.text import format_bytes, format_duration
from console.rules.engine.memory import data_bytes, peak_rss
from console.rules.engine.order import (
    OUTPUT_NAME,
    QUARANTINE_NAME,
    Crashed,
    Entered,
    Event,
    Finished,
    Order,
    Outcome,
    Phase,
    Pulse,
    ResultFile,
    WorkOrder,
)
from console.rules.limits import Limits
from console.rules.plans.tally import Death
from console.system.spawning import python_module, spawn_child
from console.system.stopping import send_signal
from probes.host.processes import identify, read_process

WATCH_SECONDS = 0.05
PULSE_SECONDS = 0.2
_MAX_EVENT_BYTES = 64 << 20
_STDERR_KEPT_BYTES = 64 << 10
_NEAR_LIMIT = 0.9
_OUT_OF_MEMORY = re.compile(
    rb"memory allocation of|MemoryError|Cannot allocate memory|[Oo]ut of memory|OutOfMemory"
    rb"|can't start new thread|(?:failed to|could not) spawn thread|failed to map segment"
    rb"|Allocation error|Resource temporarily unavailable"
)


def worker_environment(limits: Limits) -> dict[str, str]:
    """Without these settings the allocators hoard, and the stream reads far ahead of its sinks."""
    inherited = {name: it for name, it in os.environ.items() if not name.startswith("POLARS_")}
    return inherited | {
        "MALLOC_ARENA_MAX": "1",
        "_RJEM_MALLOC_CONF": "background_thread:false,narenas:1,retain:false,dirty_decay_ms:5000",
        "POLARS_MAX_THREADS": str(limits.threads),
        "POLARS_ROW_GROUP_PREFETCH_SIZE": "1",
        "POLARS_IDEAL_MORSEL_SIZE": "25000",
        "POLARS_INFLIGHT_SINK_MORSEL_LIMIT": "2",
        "RUST_BACKTRACE": "0",
    }


async def execute(
    order: WorkOrder,
    *,
    on_start: Callable[[int], None] | None = None,
    on_pulse: Callable[[Pulse], None] | None = None,
) -> Outcome:
    """Run a plan in a child. A run that fails is an outcome, and leaves no output."""
    folder = Path(order.folder).absolute()
    with scratch_for(folder / OUTPUT_NAME, folder / QUARANTINE_NAME) as scratch:
        outcome = await run_worker(replace(order, folder=str(scratch)), on_start, on_pulse)
        return _published(outcome, folder)


@contextmanager
def scratch_for(*results: Path) -> Iterator[Path]:
    """A private folder for a worker, beside the new files that are to come of its work."""
    for path in filter(os.path.lexists, results):
        raise BadInput(f"{path} exists, and labdeck never overwrites a result")
    folder = private_folder(results[0].absolute().parent)
    scratch = Path(tempfile.mkdtemp(prefix=".worker-", dir=folder))
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


async def run_worker(
    order: Order,
    on_start: Callable[[int], None] | None = None,
    on_pulse: Callable[[Pulse], None] | None = None,
) -> Outcome:
    """The order's folder is from `scratch_for`: a worker that loses its parent removes it."""
    request = _encoded(order)
    child = await spawn_child(
        python_module("console.rules.engine.worker"),
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        env=worker_environment(order.limits) | {"POLARS_TEMP_DIR": order.folder},
        limit=_MAX_EVENT_BYTES,
    )
    watch = _Watch(child, order.limits)
    try:
        if on_start:
            on_start(child.pid)
        return await watch.run(request, on_pulse)
    finally:
        await watch.close()


def raise_if_failed(outcome: Outcome) -> None:
    """For work that has no verdict."""
    if outcome.failure:
        kinds = {"input": BadInput, "source": Unknown, "login": Unknown}
        raise kinds.get(outcome.failure, LabError)(outcome.findings[0])


def _encoded(order: Order) -> bytes:
    try:
        return msgspec.json.encode(order) + b"\n"
    except UnicodeEncodeError as error:
        raise BadInput("a file's name or a key is not UTF-8, which Polars needs") from error


def _published(outcome: Outcome, folder: Path) -> Outcome:
    def linked(file: ResultFile | None) -> ResultFile | None:
        if file is None:
            return None
        path = folder / Path(file.path).name
        os.link(file.path, path)
        return replace(file, path=str(path))

    quarantine = linked(outcome.quarantine)
    return replace(outcome, quarantine=quarantine, output=linked(outcome.output))


class _Watch:
    def __init__(self, child: Process, limits: Limits) -> None:
        self._child, self._limits = child, limits
        self._started = time.monotonic()
        self._phase: Phase = "starting"
        self._entered = self._started
        self._seconds: dict[str, float] = {}
        self._last: Finished | Crashed | None = None
        self._stderr = b""  # It may quote cells: it is searched, and never shown.
        self._peak_rss = self._data_bytes = 0
        self._listening = asyncio.gather(self._read_events(), self._read_stderr(), child.wait())

    async def run(self, request: bytes, on_pulse: Callable[[Pulse], None] | None) -> Outcome:
        assert self._child.stdin
        # The pipe stays open: the worker takes its end as the death of its parent.
        self._child.stdin.write(request)
        death: Death | None = None
        next_pulse = 0.0
        while not (death or self._listening.done()):
            rss = self._measure()
            if on_pulse and rss and time.monotonic() >= next_pulse:
                next_pulse = time.monotonic() + PULSE_SECONDS
                on_pulse(Pulse(self._child.pid, self._phase, rss, self._peak_rss))
            if not (death := self._reason_to_kill(rss)):
                await asyncio.wait([self._listening], timeout=WATCH_SECONDS)
        self._enter(self._phase)
        if isinstance(self._last, Finished):
            outcome = self._last.outcome
        else:
            outcome = self._death(death or ("memory" if self._ran_out() else "crash"))
        return replace(
            outcome,
            findings=tuple(map(SECRETS.text, outcome.findings)),
            peak_rss=max(self._peak_rss, outcome.peak_rss),
            seconds=self._seconds,
        )

    async def close(self) -> None:
        assert self._child.stdin
        if self._child.returncode is None:
            send_signal(identify(self._child.pid), signal.SIGKILL)
        self._child.stdin.close()
        await self._listening

    def _measure(self) -> int:
        pid = self._child.pid
        rss = process.rss if (process := read_process(pid)) else 0
        self._peak_rss = max(self._peak_rss, rss, peak_rss(pid))
        self._data_bytes = data_bytes(pid) or self._data_bytes
        return rss

    def _reason_to_kill(self, rss: int) -> Death | None:
        if rss > self._limits.memory_bytes:  # The only guard on macOS, which ignores RLIMIT_DATA.
            return "memory"
        if time.monotonic() - self._started > self._limits.timeout_seconds:
            return "timeout"
        return None

    def _ran_out(self) -> bool:
        """Close to the limit, a failed allocation surfaces as nearly any error."""
        stopped = self._child.returncode in (-signal.SIGKILL, -signal.SIGTERM)
        close = self._data_bytes > _NEAR_LIMIT * self._limits.memory_bytes
        return bool(_OUT_OF_MEMORY.search(self._stderr)) or (close and not stopped)

    def _death(self, death: Death) -> Outcome:
        limits, during = self._limits, f"while {self._phase}"
        finding = {
            "memory": f"out of memory {during}: the worker needed more than its limit of "
            f"{format_bytes(limits.memory_bytes)} (memory_mib)",
            "timeout": f"timed out {during}, after {format_duration(limits.timeout_seconds)} "
            "(timeout_seconds)",
            "crash": f"the worker crashed {during}: {self._cause()}",
        }[death]
        return Outcome(death, (finding,))

    def _cause(self) -> str:
        if isinstance(self._last, Crashed):
            return self._last.place
        code = self._child.returncode or 0
        return f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"

    def _enter(self, phase: Phase) -> None:
        now = time.monotonic()
        self._seconds[self._phase] = self._seconds.get(self._phase, 0) + now - self._entered
        self._phase, self._entered = phase, now

    async def _read_events(self) -> None:
        assert self._child.stdout
        while (line := await self._child.stdout.readline()).endswith(b"\n"):
            event: Event = msgspec.json.decode(line, type=Event)
            if isinstance(event, Entered):
                self._enter(event.phase)
            else:
                self._last = event

    async def _read_stderr(self) -> None:
        assert self._child.stderr
        while chunk := await self._child.stderr.read(_STDERR_KEPT_BYTES):
            self._stderr = (self._stderr + chunk)[-_STDERR_KEPT_BYTES:]
