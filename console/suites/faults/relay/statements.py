"""A query's statements: where each ends, its form without values, and how it bears on a commit."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

Effect = Literal[
    "none",
    "write",
    "begin",
    "commit",
    "rollback",
    "autocommit on",
    "autocommit off",
    "lock",
    "unlock",
    "implicit",
    "xa start",
    "xa prepare",
    "xa commit",
    "opaque",
]
"""`opaque` runs code on the server, which may commit whenever it likes."""

KEPT_BYTES = 4096
# What is left open runs to the query's end. Code for release 99999, as dumps hold, is never run.
_COMMENT = rb"/\*(?!M?!(?!9{5})).*?(?:\*/|\Z)|/\*M?!\d*|\*/(?!\*)|(?:--(?=[\0- \x7f]|\Z)|\#)[^\n]*"
_NUMBER = rb"(?<![\w$\x80-\xff])(?:0x[0-9a-fA-F]+|\d++\.?\d*(?:[eE][-+]?\d+)?)(?![\w$\x80-\xff])"
_STRINGS = {
    True: rb"""'(?:[^'\\]++|\\.|'')*+'?|"(?:[^"\\]++|\\.|"")*+"?""",
    False: rb"""'(?:[^']++|'')*+'?|"(?:[^"]++|"")*+"?""",
}
_TOKENS = {
    escapes: re.compile(
        rb"(?=[-'\"`;/*#\d])(?:(?P<value>%s|%s)|(?P<comment>%s)|(?P<name>`[^`]*`)|(?P<end>;))"
        % (strings, _NUMBER, _COMMENT),
        re.DOTALL,
    )
    for escapes, strings in _STRINGS.items()
}
_VALUE = re.compile(r"(?:[-+] ?|\b(?:_\w+ ?|[xbn]))\?|\b(?:null|true|false)\b")
_LIST = re.compile(r"\?(?: ?, ?\?)++")
_ROWS = re.compile(r"(\((?:[^()]|\([^()]*+\))*+\))(?: ?, ?\1)++")
_COMPOUND = re.compile(
    r"(create|alter) (or replace )?(definer ?= ?\S+ )?(aggregate )?"
    r"(procedure|function|trigger|event)\b|begin not atomic"
)
_NEW_FUNCTION = re.compile(r"create [^(]*?\bfunction (?:if not exists )?(?:[^ (]+\.)?([^ (]+)")
_BARE_BLOCK = re.compile(r"(if|case|loop|while|repeat|for|declare)\b|\w+ ?:")
_BLOCK_WORDS = re.compile(
    r"(?<![.@])\b(?:end (?:if|loop|while|repeat|for)|(end)(?: case)?|(begin|case))\b"
)
_AUTOCOMMIT = re.compile(r"(?<!global[ .])(?<![\w@])(?:@@)?autocommit ?:?= ?(\S)")
_SWITCHED_OFF = re.compile(rb"autocommit`?\s*:?=\s*['\"]?(0|off|false)\b", re.IGNORECASE)
_PREFIX = re.compile(r"set statement .*? for |analyze (format ?= ?\w+ )?(?=update|delete|insert)")
_EFFECTS: dict[Effect, str] = {
    "none": r"(create|drop) (or replace )?temporary|drop prepare|rollback (work )?to|xa (end|rec)",
    "opaque": rf"call|execute|begin not atomic|{_BARE_BLOCK.pattern}",
    "write": r"insert|update|delete|replace|load (data|xml)"
    r"|with .*\) ?(update|delete)|(select|do|set) .*\b(nextval|setval|next value for)",
    "begin": r"begin|start transaction",
    "commit": r"commit",
    "rollback": r"(xa )?rollback",
    "lock": r"lock tables?",
    "unlock": r"unlock tables?",
    "xa start": r"xa (start|begin)",
    "xa prepare": r"xa prepare",
    "xa commit": r"xa commit",
    "implicit": r"create|alter|drop|rename|truncate|grant|revoke|set password|(un)?install|import"
    r"|analyze (\w+ )?tables?|optimize|repair|check|cache index|load index|flush|reset"
    r"|(start|stop) (slave|replica)|change",
}
_PATTERNS = [(effect, re.compile(rf"(?:{it})(?:\b|(?<=:))")) for effect, it in _EFFECTS.items()]
_TARGET = re.compile(
    r"(insert|replace|update|delete|truncate|call|(?:create|alter|drop|rename) \w+)"
    r"(?: (?:low_priority|high_priority|delayed|quick|ignore|into|from|table|if|not|exists)\b)*"
    r" ([^ (,]+)"
)


class Statement(NamedTuple):
    start: int
    end: int
    """Its place in the query."""
    text: bytes
    """Its beginning, as it was sent."""
    form: str
    """In lower case, with `?` for each value or list of values."""
    effect: Effect


def statements_of(
    query: bytes, *, escapes: bool = True, functions: frozenset[str] = frozenset()
) -> list[Statement]:
    """`functions` are the server's stored functions. A statement that calls one may write."""
    found: list[Statement] = []
    for start, end, bare in _joined_blocks(_pieces(query, escapes)):
        form, effect = (_understood if len(bare) > KEPT_BYTES else _remembered)(bare, functions)
        text = query[start : min(end, start + KEPT_BYTES)]
        if effect == "autocommit on" and _SWITCHED_OFF.search(text):
            effect = "autocommit off"
        found.append(Statement(start, end, text, form, effect))
    return found


def headline(form: str) -> str:
    """Such as `INSERT orders`."""
    if target := _TARGET.match(form):
        return f"{target[1].upper()} {target[2]}"
    return " ".join(form.split()[:2]).upper()


def functions_made(forms: Iterable[str]) -> set[str]:
    return {made[1] for form in forms if (made := _NEW_FUNCTION.match(form))}


def _pieces(query: bytes, escapes: bool) -> Iterator[tuple[int, int, str]]:
    """What lies between semicolons, without its values and comments."""
    start = at = 0
    kept: list[bytes] = []
    for token in _TOKENS[escapes].finditer(query):
        kept.append(query[at : token.start()])
        at, kind = token.end(), token.lastgroup
        if kind == "end":
            yield start, at - 1, _tidy(kept)
            start, kept = at, []
        else:
            kept.append(b"?" if kind == "value" else b" " if kind == "comment" else token[0])
    yield start, len(query), _tidy([*kept, query[at:]])


def _tidy(parts: list[bytes]) -> str:
    return b" ".join(b"".join(parts).split()).decode(errors="replace").lower()


def _joined_blocks(pieces: Iterator[tuple[int, int, str]]) -> Iterator[tuple[int, int, str]]:
    """A stored program's body has semicolons of its own."""
    for start, end, bare in pieces:
        if _BARE_BLOCK.match(bare):
            end = max([end, *(it[1] for it in pieces)])
        elif _COMPOUND.match(bare):
            depth = _depth(bare)
            while depth > 0 and (piece := next(pieces, None)):
                end, depth = piece[1], depth + _depth(piece[2])
        if bare:
            yield start, end, bare


def _depth(bare: str) -> int:
    words = _BLOCK_WORDS.findall(re.sub("`[^`]*`", "", bare))
    return sum(bool(opens) - bool(closes) for closes, opens in words)


def _understood(bare: str, functions: frozenset[str]) -> tuple[str, Effect]:
    bare = " ".join(re.sub(r"(?<=\w)`(?=\w)", " ", bare).replace("`", "").split())
    form = _ROWS.sub(r"\1", _LIST.sub("?", _VALUE.sub("?", bare)))
    core = form[prefix.end() :] if (prefix := _PREFIX.match(form)) else form
    if core.startswith("set ") and (setting := _AUTOCOMMIT.search(core)):
        return form, "opaque" if setting[1] == "@" else "autocommit on"
    effect: Effect = next((it for it, pattern in _PATTERNS if pattern.match(core)), "none")
    if effect == "none" and functions and _call_of(functions).search(core):
        effect = "write"
    return form[:KEPT_BYTES], effect


@lru_cache(maxsize=8)
def _call_of(functions: frozenset[str]) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w$])(?:{'|'.join(map(re.escape, functions))}) ?\(")


_remembered = lru_cache(maxsize=1024)(_understood)
