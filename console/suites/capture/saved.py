"""A case's saved events and snapshots, in the batch runner's shapes.

They stay plain JSON, because the verifier quotes them. What it relies on is checked here, once.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

from console.base.documents import MAX_DOCUMENT_BYTES, convert, parse_json, read_json, read_text
from console.base.errors import BadInput
from console.batch.resources import BatchSnapshot

EVENTS_FILE = "events.jsonl"
ADMISSION_FILE = "admission.json"
SUMMARY_FILE = "summary.json"

Event = dict[str, Any]
SavedSnapshot = dict[str, Any]
"""One look at both servers: what the batch runner calls a snapshot."""
Rows = list[dict[str, str | None]]


class _AnyEvent(TypedDict, total=False):
    kind: str
    attempt: str
    epoch_ns: int


class _Bean(TypedDict, total=False):
    attributes: dict[str, Any]


_FIELDS_OF_KIND: dict[str, dict[str, Any]] = {
    "APPLICATION_SOURCE_OPEN": {"identity": Rows},
    "BINLOG_CONNECTED": {"tlsHandshakes": int},
    "ORIGINAL_RECORD": {"schema": str | None},
    "RAW_CALLBACK": {"id": int | str},
    "RAW_ACK_RETURNED": {"id": int | str},
    "QUIET_OBSERVATION": {"metrics": list[_Bean]},
    "QUIET_END": {"sourceRows": Rows},
    "WITNESS": {"source": Rows, "target": Rows, "T": list[Any], "J": list[Any]},
}


def parse_event(line: str, source: str) -> Event:
    event: Event = parse_json(line, source)
    convert(event, _AnyEvent, source)
    for field, shape in _FIELDS_OF_KIND.get(event.get("kind", ""), {}).items():
        if field in event:
            convert(event[field], shape, f"{source}, {field}")
    return event


def read_events(path: Path) -> list[Event]:
    """None were written if there is no file. A kill may have cut the last line short."""
    *lines, rest = read_text(path).split("\n") if path.exists() else [""]
    if rest.rstrip().endswith("}") and rest.count("{") == rest.count("}"):
        lines.append(rest)
    numbered = enumerate(lines, 1)
    return [parse_event(line, f"{path}, line {n}") for n, line in numbered if line.strip()]


class EventTail:
    """A live worker's events, each line parsed once."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0
        self.events: list[Event] = []

    def read(self) -> list[Event]:
        """All events so far. A bad line is left for the judge to name."""
        with suppress(FileNotFoundError), self._path.open("rb") as stream:
            stream.seek(self._offset)
            *lines, _unfinished = stream.read(MAX_DOCUMENT_BYTES - self._offset).split(b"\n")
            for line in lines:
                self._offset += len(line) + 1
                with suppress(BadInput):
                    self.events.append(parse_event(line.decode(errors="replace"), EVENTS_FILE))
        return self.events


def read_samples(path: Path) -> list[SavedSnapshot]:
    samples = read_json(path, list[SavedSnapshot]) if path.exists() else []
    convert(samples, list[BatchSnapshot], str(path))
    return samples


def of_kind(events: Iterable[Event], *kinds: str) -> list[Event]:
    return [event for event in events if event.get("kind") in kinds]


def first(events: Iterable[Event], *kinds: str) -> Event:
    """The first event of these kinds; an empty one if there is none."""
    return next((event for event in events if event.get("kind") in kinds), {})


def last(events: Sequence[Event], kind: str) -> Event:
    return first(reversed(events), kind)


def instance(sample: SavedSnapshot, role: str) -> dict[str, Any]:
    found: dict[str, Any] = sample.get("instances", {}).get(role, {})
    return found
