"""MySQL's option files, read and written as its own programs do."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from console.base.documents import read_text
from console.base.errors import BadInput
from console.base.files import replace

MAX_INCLUDE_DEPTH = 10
_OPTION = re.compile(r"([\w-]+)\s*=\s*(.*)")
_VALUE = re.compile(r"""(["'])((?:\\.|(?!\1).)*)\1\s*(?:#.*)?|([^#]*?)\s*(?:#.*)?""")
_ESCAPES = {"b": "\b", "t": "\t", "n": "\n", "r": "\r", "s": " ", "\\": "\\", '"': '"', "'": "'"}


def read_options(path: Path, groups: Collection[str], depth: int = 0) -> Iterator[tuple[str, str]]:
    """Each option of these groups, in order. A file that cannot be opened has none."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return
    if depth > MAX_INCLUDE_DEPTH:
        raise BadInput(f"{path}: !include goes deeper than the limit of {MAX_INCLUDE_DEPTH}")
    group = ""
    for line in map(str.strip, read_text(path).splitlines()):
        if included := re.fullmatch(r"!include(dir)?\s+(.+)", line):
            target = path.parent / included[2]
            for other in sorted(target.glob("*.cnf")) if included[1] else [target]:
                yield from read_options(other, groups, depth + 1)
        elif heading := re.match(r"\[(.*?)\]", line):
            group = heading[1].strip().lower()
        elif group in groups and (option := _OPTION.fullmatch(line)):
            yield option[1].lower().replace("_", "-"), _option_value(option[2])
        elif group in groups and (switch := re.fullmatch(r"([\w-]+)\s*(#.*)?", line)):
            yield switch[1].lower().replace("_", "-"), ""


def _option_value(written: str) -> str:
    found = _VALUE.fullmatch(written)
    bare = written if found is None else found[2] if found[1] else found[3]
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), bare)


def option_file(group: str, options: Mapping[str, str]) -> bytes:
    lines = [f"[{group}]", *(f"{name}={_quoted(value)}" for name, value in options.items())]
    return os.fsencode("\n".join(lines) + "\n")


def change_options(path: Path, change: Callable[[str, str], str]) -> None:
    """Give each option the value that `change` makes of its name and value. All else stays."""

    def changed(line: str) -> str:
        if option := _OPTION.fullmatch(line.strip()):
            value = _option_value(option[2])
            if (new := change(option[1].lower().replace("_", "-"), value)) != value:
                return f"{option[1]}={_quoted(new)}"
        return line

    replace(path, os.fsencode("".join(f"{changed(it)}\n" for it in read_text(path).splitlines())))


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w./-]+", value):
        return value
    return '"' + re.sub(r'["\\]', r"\\\g<0>", value).replace("\n", "\\n") + '"'
