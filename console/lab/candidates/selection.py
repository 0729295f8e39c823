"""Choosing the files of a folder that are frozen, and saying why the others are not."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from console.base.errors import BadInput
from console.base.text import format_bytes
from console.config import PROJECT_SETTINGS_NAME
from console.lab.candidates.builds import Project
from console.lab.candidates.git import Checkout, GitState
from console.lab.candidates.ignoring import Patterns
from console.lab.candidates.kinds import VERSION_CONTROL, Reason, file_kind, folder_kind
from probes.records import Record

MAX_FILES = 50_000
MAX_LISTED = 1000
_UNLESS_TRACKED = ("environment", "build output", "labdeck's own")
_Ignores = tuple[tuple[str, Patterns], ...]


class Selection(Record):
    files: dict[str, Path]
    """By relative name, in the order of their path components."""
    left_out: dict[str, Reason]
    """A folder's name ends with a slash."""
    git: GitState | None


def select_files(project: Project, checkout: Checkout | None) -> Selection:
    walk = _Walk(project, checkout)
    walk.folder(project.repo, "", ())
    walk.follow_links()
    if not walk.files:
        others = f"; left out: {left_out_text(walk.left_out)}" if walk.left_out else ""
        raise BadInput(f"{project.repo} has no file to freeze{others}")
    files = {it: walk.files[it] for it in sorted(walk.files, key=lambda it: it.split("/"))}
    git = GitState(checkout.commit, checkout.changed or walk.has_untracked) if checkout else None
    left_out = sorted(walk.left_out.items(), key=lambda it: (it[0].count("/"), it[0]))
    return Selection(files, dict(left_out[:MAX_LISTED]), git)


def left_out_text(left_out: Mapping[str, str], each: int = 4) -> str:
    groups: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        groups.setdefault(reason, []).append(name)
    parts = (
        ", ".join(names[:each])
        + f" and {len(names) - each} more" * (len(names) > each)
        + f" ({why})"
        for why, names in groups.items()
    )
    return "; ".join(parts)


def checked_name(name: str, path: Path) -> str:
    if name.encode(errors="replace").decode() != name:
        raise BadInput(f"{os.fsencode(path)!r}: a zip cannot hold a name that is not UTF-8")
    return name


def files_through_links(
    path: Path, but: Collection[str] = (), above: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """For what is taken as it is: a folder of classes, or what `include` names."""
    if path.is_file():
        yield path
    elif path.is_dir():
        if (real := path.resolve()) in above:
            raise BadInput(f"{path}: a link to a folder that holds it")
        for entry in sorted(path.iterdir()):
            if entry.name not in but:
                yield from files_through_links(entry, but, (*above, real))


class _Walk:
    def __init__(self, project: Project, checkout: Checkout | None) -> None:
        self._project = project
        self._ignored = checkout.ignored if checkout else frozenset()
        self._tracked = set(checkout.tracked if checkout else ())
        self._tracked |= {f"{up}/" for it in self._tracked for up in _folders_above(it)}
        self._exclude = Patterns(project.exclude)
        self._included = {
            path.relative_to(project.repo).as_posix()
            for pattern in project.include
            for path in project.repo.glob(pattern)
        }
        self._leads_to_included = {up for it in self._included for up in _folders_above(it)}
        self._links: dict[str, Path] = {}
        self._bytes: Counter[str] = Counter()
        self._total = 0
        self.files: dict[str, Path] = {}
        self.left_out: dict[str, Reason] = {}
        self.has_untracked = False

    def folder(
        self, folder: Path, prefix: str, ignores: _Ignores, whole: Reason | None = None
    ) -> None:
        """`whole` is why the folder is left out, when it is entered for a few of its files."""
        entries = {entry.name: entry for entry in os.scandir(folder)}
        if ".gitignore" in entries and entries[".gitignore"].is_file():
            text = (folder / ".gitignore").read_text("utf-8-sig", errors="replace")
            ignores = ((prefix, Patterns(text.splitlines())), *ignores)
        for base, entry in sorted(entries.items()):
            name, path = prefix + base, folder / base
            if base in VERSION_CONTROL or not self._is_wanted(name):
                continue
            if name in self._included:
                for file in files_through_links(path, VERSION_CONTROL):
                    self._take(file.relative_to(self._project.repo).as_posix(), file)
                continue
            is_folder = entry.is_dir(follow_symlinks=False)
            shown = f"{name}/" if is_folder else name
            reason = self._reason(entry, shown, entries, ignores, whole)
            has_exceptions = name in self._leads_to_included or (
                shown in self._tracked and reason not in ("private", "excluded")
            )
            if is_folder and (not reason or has_exceptions):
                self.folder(path, shown, ignores, reason)
            elif reason:
                self.left_out[shown.encode(errors="replace").decode()] = reason
            elif entry.is_symlink():
                self._links[name] = path
            else:
                self.has_untracked |= name not in self._tracked
                self._take(name, path)

    def _is_wanted(self, name: str) -> bool:
        """Under one of the project's sources, or on the way to one."""
        return name not in self._project.classpath_files and any(
            root == "." or f"{name}/".startswith(f"{root}/") or root.startswith(f"{name}/")
            for root in self._project.sources
        )

    def _reason(
        self,
        entry: os.DirEntry[str],
        name: str,
        beside: Mapping[str, object],
        ignores: _Ignores,
        whole: Reason | None,
    ) -> Reason | None:
        if self._exclude.ignore(name):
            return "excluded"
        if name in self._project.jars:
            return "on the classpath"
        is_named = any(f"{root}/".startswith(name) for root in self._project.sources)
        is_source = name in self._tracked or is_named
        if whole and not (is_source and whole not in ("private", "excluded")):
            return whole
        is_ignored = not is_named and self._is_ignored(name, ignores)
        if is_ignored and not is_source and not os.access(entry, os.R_OK):
            return "ignored"
        kind: Reason | None = None
        if entry.is_dir():
            kind = folder_kind(Path(entry), beside)
        elif entry.is_file():
            kind = file_kind(Path(entry)) if is_source or not is_ignored else None
        elif not entry.is_symlink():
            kind = "not a regular file"
        if is_named or (is_source and not name.endswith("/")):
            return None if kind in _UNLESS_TRACKED else kind
        return kind or ("ignored" if is_ignored else None)

    def _is_ignored(self, name: str, ignores: _Ignores) -> bool:
        if name in self._ignored:
            return True
        for prefix, patterns in ignores:  # The nearest file that has a say decides.
            if (verdict := patterns.ignore(name.removeprefix(prefix))) is not None:
                return verdict
        return False

    def follow_links(self) -> None:
        """A link is frozen as a copy of what it names, if that is frozen too."""
        taken, repo = dict(self.files), self._project.repo
        for name, link in self._links.items():
            real = Path(os.path.realpath(link))
            copies = {}
            if real.is_relative_to(repo) and real not in link.parents:
                target = real.relative_to(repo).as_posix()
                names = [it for it in taken if it.startswith(f"{target}/")] if real.is_dir() else []
                copies = {name + it.removeprefix(target): taken[it] for it in names}
                if target in taken:
                    copies = {name: real}
            for copy, path in copies.items():
                self._take(copy, path)
            if not copies:
                self.left_out[name] = "link that leaves the source"

    def _take(self, name: str, path: Path) -> None:
        self.files[checked_name(name, path)] = path
        size = path.stat().st_size
        self._bytes[name.partition("/")[0]] += size
        self._total += size
        project = self._project
        if len(self.files) > MAX_FILES:
            most = Counter(it.partition("/")[0] for it in self.files).most_common(1)[0][0]
            excess, remedy = f"{MAX_FILES:,} files, most of them in {most}", ""
        elif self._total > project.max_mib << 20:
            most = self._bytes.most_common(1)[0][0]
            excess = f"{format_bytes(project.max_mib << 20)}, most of it in {most}"
            remedy = f", or raise freeze.max_mib in {PROJECT_SETTINGS_NAME}"
        else:
            return
        raise BadInput(
            f"{project.repo} is too big to freeze: it holds over {excess}. "
            f"List what is not source in .gitignore{remedy}"
        )


def _folders_above(name: str) -> Iterable[str]:
    return map(str, PurePosixPath(name).parents[:-1])
