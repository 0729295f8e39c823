"""From a frame to its lines in the frozen source."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice, starmap
from pathlib import Path

from msgspec.structs import replace

from console.base.redaction import SECRETS
from console.base.zips import UNREADABLE_ZIP, files_in, open_member, open_zip
from console.evidence.causes.records import Caller, SourceLines
from probes.host.jvm.dumps import Frame

_AROUND = 2
_MAX_CALLERS = 3
_MAX_FILE_BYTES = 4 << 20
_MAX_LINE_LENGTH = 400


class FrozenSource:
    """A candidate's source.zip. Where there is none, frames have no lines."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._texts: dict[str, list[str]] = {}

    def first_own(self, frames: Sequence[Frame]) -> tuple[Frame | None, SourceLines | None]:
        """The first frame that the source has; failing that, the first outside known libraries."""
        own = ((it, found) for it in frames if (found := self.lines_at(it)))
        for frame, lines in own:
            places = {
                it.place.rpartition("/")[2]: around.lines[around.marked - around.first].strip()
                for it, around in islice(own, _MAX_CALLERS)
                if it.place != frame.place
            }
            return frame, replace(lines, callers=tuple(starmap(Caller, places.items())))
        return next((frame for frame in frames if frame.in_application), None), None

    def lines_at(self, frame: Frame) -> SourceLines | None:
        if not frame.line or not (path := self._path_of(frame)):
            return None
        lines, first = self._lines(path), max(1, frame.line - _AROUND)
        if frame.line > len(lines):
            return None
        shown = lines[first - 1 : frame.line + _AROUND]
        kept = (SECRETS.text(it).rstrip().expandtabs(4)[:_MAX_LINE_LENGTH] for it in shown)
        return SourceLines(path, first, frame.line, tuple(kept))

    def _path_of(self, frame: Frame) -> str | None:
        paths = self._paths_by_name.get(frame.file.rpartition("/")[2], [])
        if "/" in frame.file:  # Python gives the path in the copy that ran.
            fitting = (it for it in paths if f"/{frame.file}".endswith(f"/{it}"))
            return max(fitting, key=len, default=None)
        ending = "/".join(["", *frame.method.split(".")[:-2], frame.file])
        exact = [path for path in paths if f"/{path}".endswith(ending)]
        # Only Java ties a package to a folder.
        loose = paths if frame.in_application and not frame.file.endswith(".java") else []
        found = exact or loose or [path for path in paths if path == frame.file]
        return found[0] if len(found) == 1 else None

    @cached_property
    def _paths_by_name(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        if self._path:
            with suppress(*UNREADABLE_ZIP), open_zip(self._path) as archive:
                for member in files_in(archive):
                    paths[member.filename.rpartition("/")[2]].append(member.filename)
        return paths

    def _lines(self, path: str) -> list[str]:
        assert self._path is not None
        if path not in self._texts:
            data = b""
            with (
                suppress(*UNREADABLE_ZIP),
                open_zip(self._path) as archive,
                open_member(archive, archive.getinfo(path)) as stream,
            ):
                data = stream.read(_MAX_FILE_BYTES)
            self._texts[path] = [it.decode("utf-8-sig", "replace") for it in data.splitlines()]
        return self._texts[path]
