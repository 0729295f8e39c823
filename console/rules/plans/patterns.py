"""The regular expressions of `matches`: those that Polars and PostgreSQL read alike."""

import re
import warnings

from console.base.errors import BadInput

MAX_PATTERN_LENGTH = 2000
MAX_REPEAT = 255
_SHORTHANDS = {"d": "0-9", "w": "0-9A-Za-z_", "s": r" \t\n\r\f\v"}
_ESCAPE = r"\\[tnrfv]|\\u(?![Dd][89A-Fa-f])[0-9A-Fa-f]{4}|\\[ -/:-@\[-`{-~]"
_TOKEN = re.compile(
    rf"""(?P<set>\[(?P<negated>\^?+)(?P<members>(?:\\[dws]|{_ESCAPE}|[^\\\[\]])+)\])
    |\\(?P<shorthand>[dwsDWS])
    |(?P<repeat>(?:[*+?]|\{{[0-9]+(?:,[0-9]*)?\}})(?![*+{{]))\??
    |(?P<syntax>\(\?:|\((?!\?)|[)|^$])
    |(?P<any>\.)
    |(?P<literal>{_ESCAPE}|[^\\\[({{*+?])""",
    re.VERBOSE,
)
_MEMBER = re.compile(rf"\\([dws])|({_ESCAPE}|.)(?:-({_ESCAPE}|[^\\]))?", re.DOTALL)


def portable_pattern(pattern: str) -> str:
    """The pattern with nothing left to an engine's locale or dialect."""
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise BadInput(f"the pattern is longer than the limit of {MAX_PATTERN_LENGTH} characters")
    parts: list[str] = []
    position = 0
    while position < len(pattern):
        token = _TOKEN.match(pattern, position)
        if token is None:
            raise BadInput(
                f"the pattern has {pattern[position : position + 4]!r} at character "
                f"{position + 1}, which is unfinished or not supported; there are no flags, "
                "look-arounds, back-references or named classes"
            )
        parts.append(_spelled(token))
        position = token.end()
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, RecursionError) as error:
        raise BadInput(f"the pattern is not valid: {error}") from error
    return "".join(parts)


def _spelled(token: re.Match[str]) -> str:
    if token["set"]:
        return f"[{token['negated']}{_MEMBER.sub(_member, token['members'])}]"
    if letter := token["shorthand"]:
        return f"[{'^' * letter.isupper()}{_SHORTHANDS[letter.lower()]}]"
    if repeat := token["repeat"]:
        if any(int(count) > MAX_REPEAT for count in re.findall("[0-9]+", repeat)):
            raise BadInput(f"the pattern repeats more than the limit of {MAX_REPEAT} times")
        return repeat
    if token["any"]:
        return r"[^\n]"
    return token["syntax"] or _literal(token["literal"])


def _member(found: re.Match[str]) -> str:
    if found[1]:
        return _SHORTHANDS[found[1]]
    return "-".join(_literal(end) for end in found.group(2, 3) if end)


def _literal(text: str) -> str:
    character = text[-1]
    if character.isalnum() or not character.isascii():
        return text
    return f"\\u{ord(character):04x}"
