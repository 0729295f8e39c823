"""The patterns of a `.gitignore`, for a walk that never enters a folder that they ignore.

pathspec lets a pattern for a folder decide the files in it too, which git does not.
"""

import re
from collections.abc import Iterable
from contextlib import suppress

_TOKEN = re.compile(r"(?<![^/])\*\*+/|\*+|\\.|\[[!^]?\]?[^]]*\]|.")


class Patterns:
    def __init__(self, lines: Iterable[str]) -> None:
        self._rules: list[tuple[re.Pattern[str], bool]] = []
        for line in lines:
            pattern = re.sub(r"(?<!\\) +$", "", line)
            if pattern.strip("!/") and not pattern.startswith("#"):
                with suppress(re.error):  # git too passes over a line that is no pattern.
                    rule = re.compile(_regex_of(pattern.removeprefix("!")), re.DOTALL)
                    self._rules.insert(0, (rule, not pattern.startswith("!")))

    def ignore(self, name: str) -> bool | None:
        """None if no pattern speaks of it. A folder's name ends with a slash."""
        return next((ignores for rule, ignores in self._rules if rule.fullmatch(name)), None)


def _regex_of(pattern: str) -> str:
    body = pattern.removesuffix("/")
    start = "" if "/" in body else "(?:.*/)?"
    parts = "".join(map(_part, _TOKEN.findall(body.removeprefix("/"))))
    if body.endswith("/**"):
        parts = parts.removesuffix("[^/]*") + ".+"
    return f"{start}{parts}(?<!/){'/' if pattern.endswith('/') else '/?'}"


def _part(token: str) -> str:
    if token.startswith("**") and token.endswith("/"):
        return "(?:.*/)?"
    if token.startswith("*"):
        return "[^/]*"
    if token.startswith("[") and len(token) > 1:
        inside = re.sub(r"([\[&~|])", r"\\\1", re.sub("^!", "^", token[1:-1]))
        return f"(?!/)[{inside}]"
    return "[^/]" if token == "?" else re.escape(token[-1])
