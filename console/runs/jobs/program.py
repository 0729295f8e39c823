"""A program as a user writes it down, and the check that it runs only frozen code."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Protocol

import msgspec
from msgspec import Meta

from console.base.errors import BadInput
from console.base.files import expanded
from console.lab.candidates.freeze import freeze_for_run
from console.lab.candidates.kinds import is_python_environment
from console.lab.context import Lab

Word = Annotated[str, Meta(pattern=r"^[^\x00]*$")]
Argv = Annotated[tuple[Word, ...], Meta(min_length=1)]
Variables = dict[Annotated[str, Meta(pattern=r"^[^=\x00]+$")], Word]

SOURCE, CLASSPATH, EVIDENCE = "{source}", "{classpath}", "{evidence}"
_PATH_IN_TEXT = re.compile(
    r"""(?:(?<![\w}.~/$-])|(?<=^-\w))(?:~|\$HOME|\$\{HOME\})?/[^\s:;"'`=,|&<>()]+"""
)


class Program(msgspec.Struct, frozen=True):
    argv: Argv
    env: Variables = msgspec.field(default_factory=dict)
    cwd: Word | None = None
    """Relative to the source. None is the case's evidence folder."""

    def texts(self) -> Iterator[tuple[str, str]]:
        """Each text that may hold a placeholder, after the name of its field."""
        yield from ((f"argv[{number}]", word) for number, word in enumerate(self.argv))
        yield from ((f"env.{name}", value) for name, value in self.env.items())
        if self.cwd:
            yield "cwd", self.cwd

    def uses(self, placeholder: str) -> bool:
        return any(placeholder in text for _, text in self.texts())


class CodeOptions(Protocol):
    @property
    def candidate(self) -> Path | None: ...
    @property
    def repo(self) -> Path | None: ...


async def candidate_for(
    lab: Lab, options: CodeOptions, home: Path, programs: Mapping[str, Program], parent: Path | None
) -> Path:
    """The candidate that the options name; or else their repo, by default `home`, frozen now.

    The project is built only for a program that uses its classpath.
    """
    if options.candidate and options.repo:
        raise BadInput("--candidate is frozen already, so it takes no --repo")
    if options.candidate:
        return options.candidate
    repo = options.repo or home
    refuse_live_files(lab, expanded(repo).resolve(), programs)
    needs_classpath = any(it.uses(CLASSPATH) for it in programs.values())
    return (await freeze_for_run(lab, repo, needs_classpath=needs_classpath, parent=parent)).path


def refuse_live_files(
    lab: Lab, checkout: Path, programs: Mapping[str, Program], *allowed: Path
) -> None:
    """The keys say where each program was written. A lab inside the checkout is no part of it."""
    if lab.has_pool:
        allowed = (*allowed, lab.output_root, lab.pool.runtime_root, lab.config_file.folder)
    spared = tuple(it for it in map(Path.resolve, allowed) if not checkout.is_relative_to(it))
    for where, program in programs.items():
        for field, text in program.texts():
            if (name := _live_file_in(text, checkout, spared)) is not None:
                raise BadInput(
                    f"{where}: {field} names {checkout / name} in the live checkout, which is not "
                    f"what was frozen; write {Path(SOURCE, name)}"
                )


@lru_cache(maxsize=4096)
def _live_file_in(text: str, checkout: Path, spared: tuple[Path, ...]) -> Path | None:
    # A folder's own name may hold a space, or any other character that ends a path in a script.
    spelt = re.findall(re.escape(str(checkout)) + r"""(?![^/\s:;"'`])[^\s:;"'`]*""", text)
    in_text = _PATH_IN_TEXT.findall(text.replace(str(checkout), SOURCE))
    for word in (*spelt, *in_text):
        path = re.sub(r"^(~|\$\{?HOME\}?)", lambda _: str(Path.home()), word)
        if (name := name_in(checkout, path)) and not any(
            (checkout / name).is_relative_to(it) for it in spared
        ):
            return name
    return None


def name_in(checkout: Path, path: str) -> Path | None:
    """An absolute path's name in the checkout; None if it is outside, or in an environment."""
    if not path.startswith("/"):
        return None
    for spelling in (os.path.normpath(path), os.path.realpath(path)):
        if Path(spelling).is_relative_to(checkout):
            name = Path(spelling).relative_to(checkout)
            folders = (checkout / it for it in (name, *name.parents[:-1]) if it.parts)
            return None if any(map(is_python_environment, folders)) else name
    return None
