"""A private, writable copy of a candidate's source, which each job finds as it was frozen.

It is unpacked once. Between jobs only what a job changed is put back, at one `stat` a file.
"""

import os
import shutil
import stat
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from console.base.errors import BadInput
from console.base.files import private_folder, remove_tree
from console.base.zips import files_in, open_member, open_zip
from console.lab.candidates.candidate import SOURCE_ZIP, Candidate

_Stamp = tuple[int, ...]
_FOLDER_MODE = 0o755


class SourceCopy:
    def __init__(self, candidate: Candidate, parent: Path) -> None:
        self._candidate = candidate
        # Build tools name a project after its folder.
        self.folder = parent / (Path(candidate.recorded.repo or "").name or "source")
        self._stamps: dict[str, _Stamp] = {}
        self._changes: tuple[list[str], set[str]] | None = None

    def renew(self) -> None:
        """Make it what was frozen."""
        if not self._stamps or not self.folder.is_dir() or self.folder.is_symlink():
            remove_tree(self.folder)
            private_folder(self.folder)
            self._stamps = {}
            self._unpack(None)
        else:
            strange, missing = self._changes or self._compare()
            for name in strange:
                remove_tree(self.folder / name)
            if missing:
                self._unpack(missing)
        self._changes = None

    def written(self, but_in: Collection[str]) -> Iterator[Path]:
        """The files made or changed since `renew`, but for those in new folders of these names.

        Ask once nothing runs in it.
        """
        self._changes = self._compare()
        for path in (self.folder / name for name in self._changes[0]):
            if path.is_symlink() or not path.is_dir():
                yield path
            elif path.name not in but_in:
                for top, folders, files in os.walk(path):
                    folders[:] = [it for it in folders if it not in but_in]
                    yield from (Path(top, it) for it in files)

    def _compare(self) -> tuple[list[str], set[str]]:
        """What is there and should not be; and what should be, and is not."""
        strange, missing, folders = [], set(self._stamps), [""]
        for prefix in folders:
            try:
                entries = list(os.scandir(f"{self.folder}/{prefix}"))
            except OSError:
                return [""], set(self._stamps)
            for entry in entries:
                name = prefix + entry.name
                status = entry.stat(follow_symlinks=False)
                if self._stamps.get(name) != _stamp(status):
                    strange.append(name)
                    continue
                missing.remove(name)
                if stat.S_ISDIR(status.st_mode):
                    folders.append(f"{name}/")
        return strange, missing

    def _unpack(self, only: set[str] | None) -> None:
        private_folder(self.folder)
        with open_zip(self._candidate.folder / SOURCE_ZIP) as archive:
            for member in files_in(archive):
                if only is None or member.filename in only:
                    path = self._place_for(member.filename, only)
                    with open_member(archive, member) as content, path.open("xb") as file:
                        shutil.copyfileobj(content, file)
                    path.chmod((member.external_attr >> 16 & 0o777 or 0o644) | stat.S_IWUSR)
                    # In the past, so that any write by a job shows.
                    moment = min(time.mktime((*member.date_time, 0, 0, -1)), time.time() - 2)
                    os.utime(path, (moment, moment))
                    self._stamps[member.filename] = _stamp(path.lstat())
        for name, environment in self._candidate.environments().items():
            if only is None or name in only:
                link = self._place_for(name, only)
                link.symlink_to(environment)
                self._stamps[name] = _stamp(link.lstat())

    def _place_for(self, name: str, missing: set[str] | None) -> Path:
        parts = name.split("/")
        if not {"", ".", ".."}.isdisjoint(parts):
            raise BadInput(f"{self._candidate.folder / SOURCE_ZIP}: {name} is not a plain path")
        for folder in ("/".join(parts[:depth]) for depth in range(1, len(parts))):
            if folder not in self._stamps or (missing and folder in missing):
                (self.folder / folder).mkdir(_FOLDER_MODE, exist_ok=True)
                self._stamps[folder] = _stamp((self.folder / folder).lstat())
        return self.folder / name


def _stamp(status: os.stat_result) -> _Stamp:
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
