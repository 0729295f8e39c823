"""Whether code that runs on the server may commit more than once, where no relay can cut."""

import re
from collections.abc import Mapping

from console.suites.faults.relay.transactions import Commit

_NOT_CODE = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|/\*(?!M?!).*?\*/|(?:--\s|#)[^\n]*"""
    r"|\b(?:for|key)\s+update\b|\b(?:replace|insert|repeat)\(",
    re.DOTALL,
)
_STEPS = re.compile(
    r"\b(?:(?P<W>insert|update|delete|replace)|(?P<S>start\s+transaction)|(?P<C>commit)"
    r"|(?P<L>loop|while|repeat|end\s+for|goto)"
    r"|(?P<X>call|execute|create|alter|drop|rename|truncate|flush|xa|autocommit))\b"
)
_CALL = re.compile(r"call (?:[^ (.]+\.)?([^ (]+)")
_ONE_COMMIT = re.compile(r"W?C?|S[WL]*C?")
_NO_COMMIT_OF_ITS_OWN = re.compile(r"[WL]*")


def outline(body: str | None) -> str:
    """A letter for each Write, Start, Commit and end of a Loop; X for whatever else may commit."""
    if body is None:
        return "X"
    return "".join(it.lastgroup or "" for it in _STEPS.finditer(_NOT_CODE.sub(" ", body.lower())))


def hides_commits(commit: Commit, outlines: Mapping[str, str]) -> bool:
    """`outlines` are by procedure. One that is not among them may do anything."""
    last = commit.sent[-1].statement
    if last.effect != "opaque" or last.form.startswith(("execute", "set ")):
        return False
    steps = outlines.get(called[1], "X") if (called := _CALL.match(last.form)) else "X"
    is_in_a_transaction = commit.length > 1
    return not (
        _ONE_COMMIT.fullmatch(steps)
        or (is_in_a_transaction and _NO_COMMIT_OF_ITS_OWN.fullmatch(steps))
    )
