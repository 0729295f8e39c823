"""The child process. It limits itself before it loads Polars, and ends when its parent does."""

import os
import resource
import shutil
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from console.rules.engine.memory import own_peak_rss
from console.rules.engine.order import Crashed, Entered, Event, Finished, Order
from console.rules.limits import Limits


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which decides.
    os.umask(0o077)
    events = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def send(event: Event) -> None:
        events.write(msgspec.json.encode(event) + b"\n")
        events.flush()

    order: Order = msgspec.json.decode(sys.stdin.buffer.readline(), type=Order)
    threading.Thread(target=_end_with_parent, args=(order.folder,), daemon=True).start()
    _confine(order.limits)
    try:
        from console.rules.engine.work import work

        started = time.process_time()
        outcome = work(order, lambda phase: send(Entered(phase)))
        spent = time.process_time() - started
        send(Finished(replace(outcome, peak_rss=own_peak_rss(), cpu_seconds=spent)))
    except BrokenPipeError:
        _end_with_parent(order.folder)
    except BaseException as error:  # A panic in Polars is not an Exception.
        traceback.print_exc()
        last = traceback.extract_tb(error.__traceback__)[-1]
        send(Crashed(f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}"))
        os._exit(1)
    os._exit(0)


def _confine(limits: Limits) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file would hold rows.
    # macOS may refuse this, as does any system with a lower hard limit. The parent still watches.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_DATA, (limits.memory_bytes, limits.memory_bytes))


def _end_with_parent(scratch: str) -> None:
    while os.read(0, 1):
        pass
    try:
        # Renamed first, so that the other threads can create no more files in it.
        shutil.rmtree(Path(scratch).rename(f"{scratch}.orphan"), ignore_errors=True)
    finally:
        os._exit(1)


if __name__ == "__main__":
    main()
