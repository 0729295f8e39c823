"""The patch between the sources of two bundles, as `git apply` and `patch -p1` read it."""

import difflib
import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

from console.base.errors import BadInput
from console.base.files import is_regular
from console.base.redaction import SECRETS
from console.base.text import format_bytes
from console.base.zips import UNREADABLE_ZIP, files_in, open_member, open_zip
from console.evidence.bundle import CANDIDATE_FOLDER
from console.evidence.contents import inside
from console.evidence.results import Change
from console.lab.candidates.candidate import SOURCE_ZIP

MAX_FILE_BYTES, MAX_PATCH_BYTES = 1 << 20, 4 << 20
MAX_COMPARED_LINES = 5000
"""Between a file's first and last change. Matching more can take minutes, so they go as a block."""
_CONTEXT_LINES = 3


def patch_between(before: Path, after: Path, changes: tuple[Change, ...] | None) -> str:
    """What it cannot show, it says in a line that starts with `#`."""
    paths = [inside(bundle, f"{CANDIDATE_FOLDER}/{SOURCE_ZIP}") for bundle in (before, after)]
    if not all(map(is_regular, paths)):
        return "" if changes == () else f"# One of the bundles has no {SOURCE_ZIP}.\n"
    pieces, size = [], 0
    try:
        with open_zip(paths[0]) as old, open_zip(paths[1]) as new:
            sides = _Side(old), _Side(new)
            names = {change.name for change in changes or ()}
            names |= {it for it in sides[0].members if sides[0].mode(it) != sides[1].mode(it)}
            for name in sorted(names):
                pieces.append("".join(_of_file(name, *sides)))
                if (size := size + len(pieces[-1])) > MAX_PATCH_BYTES:
                    pieces[-1] = f"# Cut at {name}: the limit is {format_bytes(MAX_PATCH_BYTES)}.\n"
                    break
    except UNREADABLE_ZIP as error:
        raise BadInput(f"a bundle's {SOURCE_ZIP} cannot be read: {error}") from error
    return SECRETS.data("".join(pieces).encode()).decode(errors="replace")


class _Side:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.members = {member.filename: member for member in files_in(archive)}

    def mode(self, name: str) -> str | None:
        if member := self.members.get(name):
            return "100755" if member.external_attr >> 16 & 0o100 else "100644"
        return None

    def lines(self, name: str) -> list[str] | None:
        """None for a file that is no text, or is too large."""
        if (member := self.members.get(name)) is None:
            return []
        with open_member(self._archive, member) as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES or b"\0" in data:
            return None
        return list(io.StringIO(data.decode(errors="backslashreplace"), newline="\n"))


def _of_file(name: str, old: _Side, new: _Side) -> Iterator[str]:
    was, now = old.mode(name), new.mode(name)
    before, after = old.lines(name), new.lines(name)
    if before is None or after is None:
        yield f"# {name} differs, and is binary or larger than {format_bytes(MAX_FILE_BYTES)}.\n"
        return
    yield f"diff --git a/{name} b/{name}\n"
    if not (was and now):
        yield f"new file mode {now}\n" if now else f"deleted file mode {was}\n"
    elif was != now:
        yield f"old mode {was}\nnew mode {now}\n"
    if before != after:
        yield f"--- {f'a/{name}' if was else '/dev/null'}\n"
        yield f"+++ {f'b/{name}' if now else '/dev/null'}\n"
        for line in _hunks(before, after):
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _hunks(before: list[str], after: list[str]) -> Iterator[str]:
    head = _shared_start(before, after)
    tail = _shared_start(before[head:][::-1], after[head:][::-1])
    lead, trail = before[:head][-_CONTEXT_LINES:], before[len(before) - tail :][:_CONTEXT_LINES]
    if max(len(before), len(after)) - head - tail + len(lead) + len(trail) > MAX_COMPARED_LINES:
        yield f"@@ -{_span(0, len(before))} +{_span(0, len(after))} @@\n"
        yield from (*(f"-{it}" for it in before), *(f"+{it}" for it in after))
        return
    # The outer context is not matched: a change could slide into it, and git needs it whole.
    before, after = before[head : len(before) - tail], after[head : len(after) - tail]
    groups = list(difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT_LINES))
    for group in groups:
        above, below = lead if group is groups[0] else [], trail if group is groups[-1] else []
        start, end = head - len(above), head + len(below)
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        old, new = _span(start + old_start, end + old_end), _span(start + new_start, end + new_end)
        yield f"@@ -{old} +{new} @@\n"
        yield from (f" {it}" for it in above)
        for kind, old_start, old_end, new_start, new_end in group:
            yield from (
                f"{' ' if kind == 'equal' else '-'}{it}" for it in before[old_start:old_end]
            )
            yield from (f"+{it}" for it in after[new_start:new_end] if kind != "equal")
        yield from (f" {it}" for it in below)


def _shared_start(one: list[str], other: list[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"
