"""What git knows of a folder. A folder outside git, or a machine without it, has no answer."""

import os
import shutil
from pathlib import Path

from console.system.tools import run_tool
from probes.records import Record

_SECONDS = 120
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class GitState(Record):
    commit: str | None
    """None before the first commit."""
    dirty: bool

    def __str__(self) -> str:
        commit = f"commit {self.commit[:10]}" if self.commit else "no commit yet"
        return f"{commit} with changes" if self.commit and self.dirty else commit


class Checkout(Record):
    """Names are relative to the folder, and a folder's ends with a slash."""

    commit: str | None
    tracked: frozenset[str]
    ignored: frozenset[str]
    changed: bool
    """A tracked file differs from the commit."""


async def read_checkout(folder: Path) -> Checkout | None:
    tracked = await _git(folder, "ls-files", "--recurse-submodules")
    if tracked is None:
        return None
    others = ("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
    if not tracked and await _git(folder, "check-ignore", ".") is not None:
        return None  # Inside a repository that wants nothing to do with it.
    commit = await _git(folder, "rev-parse", "--verify", "--quiet", "HEAD")
    return Checkout(
        commit[0] if commit else None,
        frozenset(tracked),
        frozenset(await _git(folder, *others) or ()),
        await _git(folder, "status", "--porcelain", "--untracked-files=no", ".") != [],
    )


async def _git(folder: Path, *words: str) -> list[str] | None:
    """Its lines, or None if it fails."""
    if not (git := shutil.which("git")):
        return None
    # A hook's variables would point git at another repository.
    environment = {name: it for name, it in os.environ.items() if name not in _OF_A_HOOK}
    argv = [git, "--no-optional-locks", "-c", "core.quotePath=false", *words]
    lines: list[str] = []
    code = await run_tool(argv, lines.append, seconds=_SECONDS, cwd=folder, environment=environment)
    answer = (it for it in lines if not it.startswith(("warning: ", "hint: ")))
    return None if code else list(map(_unquoted, answer))


def _unquoted(line: str) -> str:
    """git writes a name that holds a quote, a backslash or a control character as C would."""
    if not line.startswith('"'):
        return line
    return os.fsdecode(os.fsencode(line[1:-1]).decode("unicode_escape").encode("latin-1"))
