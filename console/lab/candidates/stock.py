"""The files that earlier candidates hold, so that a new one need not store or fetch them again."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from console.base.errors import LabError
from console.base.hashing import sha256_file
from console.lab.candidates.candidate import SOURCE_ZIP, load_candidate

_CANDIDATES_SEARCHED = 40


class Stock:
    def __init__(self, newest_first: Iterable[Path]) -> None:
        self._jars: dict[str, Path] = {}
        self.sources: dict[str, tuple[Path, str]] = {}
        """By digest, a zip and the name of the member that should have it."""
        for path in islice(newest_first, _CANDIDATES_SEARCHED):
            with suppress(LabError, OSError):
                known = load_candidate(path)
                for jar in known.classpath:
                    self._jars.setdefault(known.recorded.artifacts[jar.name], jar)
                archive = known.folder / SOURCE_ZIP
                for name, digest in known.recorded.source_manifest.items():
                    self.sources.setdefault(digest, (archive, name))

    @property
    def has_jars(self) -> bool:
        return bool(self._jars)

    def jar(self, digest: str) -> Path | None:
        """One that still has this digest."""
        with suppress(OSError):
            if (jar := self._jars.get(digest)) and sha256_file(jar) == digest:
                return jar
        return None

    def share(self, digest: str, target: Path) -> bool:
        """Make `target` another name of a stored jar. Removing either leaves the other whole."""
        with suppress(OSError):  # Another disk, or another account's file.
            if jar := self.jar(digest):
                os.link(jar, target)
                return True
        return False
