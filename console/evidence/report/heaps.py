"""What a recording shows of each case's heap, in a few figures."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from console.base.errors import BadInput
from console.base.files import is_regular
from console.base.text import format_bytes
from console.watch.recording.reader import Recording
from console.watch.recording.writer import RECORDING_NAME


def heap_figures(bundle: Path) -> dict[str, str]:
    """By names like `CASE: peak heap`. A damaged recording gives those before the damage."""
    peaks: Counter[tuple[str, str]] = Counter()
    spent: dict[tuple[str, int], float] = {}
    with suppress(BadInput):
        path = bundle / RECORDING_NAME
        for snapshot in Recording(path) if is_regular(path) else ():
            for worker in snapshot.workers:
                if (case := worker.case) and (jvm := worker.jvm):
                    sizes = {"peak heap": jvm.heap_used, "heap limit": jvm.heap_max}
                    sizes["most that survived GC"] = jvm.survived or 0
                    for name, size in sizes.items():
                        peaks[case, name] = max(peaks[case, name], min(size, 1 << 60))
                    spent[case, jvm.pid] = jvm.gc_seconds
    seconds = dict.fromkeys((case for case, _ in spent), 0.0)
    for (case, _), of_jvm in spent.items():
        seconds[case] += of_jvm
    figures = {
        f"{case}: {name}": format_bytes(size) for (case, name), size in peaks.items() if size
    }
    return figures | {f"{case}: time in GC": f"{total:.1f} s" for case, total in seconds.items()}
