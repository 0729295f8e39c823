"""Keeping a bundle, as it is written, within the limits at which `verify` refuses to read one."""

import json
import threading
from pathlib import Path

from console.base.text import format_bytes
from console.evidence.contents import MAX_BYTES, MAX_ENTRIES, MAX_LEVELS, contents_of
from console.evidence.seal import MAX_LIST_BYTES

# A quarter is kept for the files that the suite and the run write themselves.
WORKERS_ENTRIES, WORKERS_LIST_BYTES = MAX_ENTRIES * 3 // 4, MAX_LIST_BYTES * 3 // 4
WORKERS_BYTES = MAX_BYTES * 15 // 16
CASE_LIST_BYTES = 12 << 20
"""A case's `result.json` lists its files too."""
_LINE_BYTES = 90


class Room:
    """What is left for workers' files. Cases on several slots take from it at once."""

    def __init__(self) -> None:
        self._entries, self._list_bytes, self._bytes = 0, 0, 0
        self._folders: set[str] = set()
        self._case_list_bytes: dict[str, int] = {}
        self._lock = threading.Lock()

    @classmethod
    def left_in(cls, bundle: Path) -> "Room":
        room = cls()
        for name, size in contents_of(bundle).sizes.items():
            room.take(name.partition("/")[0], name, size)
        return room

    def take(self, case: str, name: str, size: int) -> str | None:
        """`name` starts at the bundle's top. Gives the reason if there is no room for the file."""
        parts = name.split("/")
        if len(parts) > MAX_LEVELS:
            return f"is more than {MAX_LEVELS} levels deep"
        line = len(json.dumps(name)) + _LINE_BYTES
        with self._lock:
            folders = {"/".join(parts[:end]) for end in range(1, len(parts))} - self._folders
            entries, of_case = self._entries + len(folders) + 1, self._case_list_bytes.get(case, 0)
            if self._bytes + size > WORKERS_BYTES:
                return f"would take the bundle past {format_bytes(WORKERS_BYTES)}"
            if (
                entries > WORKERS_ENTRIES
                or self._list_bytes + line > WORKERS_LIST_BYTES
                or of_case + line > CASE_LIST_BYTES
            ):
                return "is past the number of files that a bundle can list"
            self._folders |= folders
            self._entries, self._case_list_bytes[case] = entries, of_case + line
            self._list_bytes += line
            self._bytes += size
        return None
