"""The one way to read a JSON or TOML file into a typed value, with errors that name the field."""

import json
import re
import stat
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from console.base.errors import BadInput
from console.base.files import json_bytes, private_folder, replace

T = TypeVar("T")

MAX_DOCUMENT_BYTES = 16 << 20
MAX_NESTING = 64
MAX_VALUES = 4_000_000
_SLIPS = {
    ("```",): "remove the Markdown fence",
    ("'", "‘", "’", "“", "”"): "use straight double quotes",
    ("\xa0",): "replace the no-break space with a plain one",
    ("\r",): "end its lines with LF or CRLF",
}
_JSON_SLIPS = {("//", "/*", "#"): "JSON has no comments", **_SLIPS}
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_text(path: Path, limit: int = MAX_DOCUMENT_BYTES) -> str:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise BadInput(f"{path}: not a regular file")
        if status.st_size > limit:
            raise BadInput(f"{path}: larger than the limit of {limit >> 20} MiB")
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise BadInput(f"{path}: byte {error.start} is not UTF-8; save it as UTF-8") from error


def read_json(path: Path, kind: type[T], limit: int = MAX_DOCUMENT_BYTES) -> T:
    return convert(parse_json(read_text(path, limit), str(path)), kind, str(path))


def read_toml(path: Path) -> dict[str, Any]:
    document: dict[str, Any] = _parsed(tomllib.loads, read_text(path), str(path), "TOML")
    return document


def parse_json(text: str, source: str, *, parse_float: Callable[[str], Any] = float) -> Any:
    """Strict JSON: a repeated key or NaN is an error, since readers disagree on their meaning."""
    # Tiny values take thirty times their bytes in memory, so size alone is no bound.
    if sum(map(text.count, ",]}")) > MAX_VALUES:
        raise BadInput(f"{source}: holds more than the limit of {MAX_VALUES:,} values")

    def loads(text: str) -> Any:
        return json.loads(
            text,
            object_pairs_hook=_unique_keys,
            parse_constant=_no_constant,
            parse_float=parse_float,
        )

    return _parsed(loads, text, source, "JSON")


def convert(value: Any, kind: type[T], source: str, *, folder: Path | None = None) -> T:
    """Check a parsed document against a type. Relative `Path` fields start at `folder`."""

    def decode_path(wanted: type, text: object) -> Path:
        if wanted is not Path or not isinstance(text, str) or not text or "\0" in text:
            raise TypeError("Expected a path")
        try:
            path = Path(text).expanduser()
        except RuntimeError as error:
            raise ValueError(f"{text}: {error}") from error
        return folder / path if folder else path

    try:
        return msgspec.convert(value, kind, dec_hook=decode_path)
    except msgspec.ValidationError as error:
        raise BadInput(f"{source}: {_explained(error)}{_meant(error, kind)}") from error


def _meant(error: msgspec.ValidationError, kind: type) -> str:
    if not (found := re.search(r"unknown field `(.{1,80}?)`|enum value '(.{1,80}?)'", str(error))):
        return ""
    from difflib import get_close_matches

    words, typed = _words_in(kind), found[1] or found[2]
    near = [] if typed in words else get_close_matches(typed, words, 1, 0.7)
    return f"; did you mean `{near[0]}`?" if near else ""


def _words_in(kind: type) -> set[str]:
    """Its fields' names, and the values to choose from, at every depth."""
    from msgspec import inspect

    words, seen, parts = set[str](), set[int](), list[Any]([inspect.type_info(kind)])
    for part in parts:
        if isinstance(part, inspect.LiteralType):
            words.update(map(str, part.values))
        elif isinstance(part, inspect.Field):
            words.add(part.encode_name)
            parts.append(part.type)
        elif isinstance(part, tuple):
            parts += part
        elif isinstance(part, inspect.Type) and id(part) not in seen:
            seen.add(id(part))
            parts += msgspec.structs.astuple(part)
    return words


def read_state(path: Path, kind: type[T]) -> T | None:
    """Read a file that labdeck wrote and may remove at any moment."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind, dec_hook=lambda to, it: to(it))
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise BadInput(f"{path}: {_explained(error)}") from error


def read_or_none(path: Path, kind: type[T]) -> T | None:
    """Like `read_state`, for a file whose damage is no worse than its absence."""
    try:
        return read_state(path, kind)
    except BadInput:
        return None


def write_state(path: Path, value: msgspec.Struct, *, durable: bool = True) -> None:
    """Replace a private file of labdeck's own in one step."""
    private_folder(path.parent)
    replace(path, json_bytes(value), durable=durable)


def _explained(error: msgspec.DecodeError) -> str:
    if re.fullmatch(r"Invalid enum value \d+ - at `\$\.version`", str(error)):
        return f"{error}: this labdeck cannot read that format version"
    return str(error)


def _parsed(loads: Callable[[str], Any], text: str, source: str, language: str) -> Any:
    try:
        value = loads(text)
        _check_tree(value, MAX_NESTING)
    except RecursionError as error:
        raise BadInput(f"{source}: nested deeper than the limit of {MAX_NESTING}") from error
    except ValueError as error:
        cause = f"{error}{_likely_cause(error, text)}" if text.strip() else "the file is empty"
        raise BadInput(f"{source}: not valid {language}: {cause}") from error
    return value


def _likely_cause(error: ValueError, text: str) -> str:
    """In words, and never by quoting the line, which may hold a password."""
    if isinstance(error, json.JSONDecodeError):
        before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
        if before.endswith(",") and rest.startswith(("]", "}")):
            return "; remove the trailing comma"
        for starts, advice in _JSON_SLIPS.items():
            if rest.startswith(starts):
                return f"; {advice}"
    elif found := re.search(r"at line (\d+), column (\d+)", str(error)):
        rest = text.split("\n")[int(found[1]) - 1][int(found[2]) - 1 :]
        return next((f"; {it}" for starts, it in _SLIPS.items() if rest.startswith(starts)), "")
    return ""


def _check_tree(value: Any, levels_left: int) -> None:
    if isinstance(value, str) and _SURROGATE.search(value):
        raise ValueError("a \\u escape is half of a surrogate pair")
    if isinstance(value, dict | list):
        if levels_left == 0:
            raise RecursionError
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_tree(item, levels_left - 1)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} appears twice in one object")
        mapping[key] = value
    return mapping


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")
