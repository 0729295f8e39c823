"""Outside text made safe to show, and quantities as people type and read them."""

import re
import time

from console.base.errors import BadInput

# Control characters, line separators, bidirectional overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
COLOUR_CODE = re.compile(r"\x1b\[([\d;:]{0,64})([mK])")
"""With the erasing to the line's end that comes with some programs' colours."""
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)\s*")
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
MAX_DURATION_SECONDS = 366 * 86400


def safe_text(text: str, *, keep_lines: bool = False) -> str:
    """Spell out control characters. Draw the result as plain text, never as markup."""

    def spell(found: re.Match[str]) -> str:
        character = found[0]
        if character == "\n" and keep_lines:
            return character
        return " " if character in "\t\n\r" else ascii(character)[1:-1]

    return _UNSAFE.sub(spell, text)


def without_colours(text: str) -> str:
    return COLOUR_CODE.sub("", text)


def shortened(text: str, most: int) -> str:
    """Redact it first: half of a secret would not be recognised."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


def parse_duration(text: str) -> float:
    """Seconds in `90`, `90s`, `10m` or `1h30m`."""
    typed = text.strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", typed):
        typed += "s"
    if not typed or _DURATION_PART.sub("", typed):
        raise BadInput(f"{text!r} is not a duration; write it like 90s, 10m or 1h30m")
    seconds = sum(float(n) * _UNIT_SECONDS[unit] for n, unit in _DURATION_PART.findall(typed))
    if seconds > MAX_DURATION_SECONDS:
        raise BadInput(f"{text!r} is longer than the limit of 366 days")
    return seconds


def format_duration(seconds: float) -> str:
    whole = max(0, round(seconds))
    for large, small in (("d", "h"), ("h", "m"), ("m", "s")):
        count, rest = divmod(whole, int(_UNIT_SECONDS[large]))
        if count:
            remainder = int(rest // _UNIT_SECONDS[small])
            return f"{count}{large}{remainder:02}{small}" if remainder else f"{count}{large}"
    return f"{whole}s"


def format_bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.0f} {unit}"
        count /= 1024
    return f"{count:.1f} GiB"


def format_moment(moment_ns: int) -> str:
    """Local date and time, to the second."""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment_ns // 10**9))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
