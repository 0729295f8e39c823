"""A program's colours as the theme's tones. Every other control sequence stays text."""

from console.base.text import COLOUR_CODE
from screens.lines import Line, Span

_TONES = ("faint", "bad", "good", "warning", "accent", "special", "accent", "")
_EXTENDED = {5: 2, 2: 4}
"""After 38, 48 or 58: how many more numbers name the colour."""


def coloured(text: str) -> Line:
    """Each line starts afresh, so that no worker can colour another's."""
    if "\x1b" not in text:
        return ((text, ""),)
    spans: list[Span] = []
    bold, colour, at = False, "", 0
    for code in COLOUR_CODE.finditer(text):
        spans.append((text[at : code.start()], f"{'bold' * bold} {colour}".strip()))
        at = code.end()
        if code[2] == "m":
            bold, colour = _after(code[1], bold, colour)
    spans.append((text[at:], f"{'bold' * bold} {colour}".strip()))
    return tuple(it for it in spans if it[0]) or (("", ""),)


def _after(parameters: str, bold: bool, colour: str) -> tuple[bool, str]:
    numbers = [int(it.partition(":")[0] or 0) for it in parameters.split(";")]
    while numbers:
        number = numbers.pop(0)
        if number in (38, 48, 58) and numbers:
            named = numbers[: _EXTENDED.get(numbers[0], 0)]
            del numbers[: len(named)]
            if number == 38:
                colour = _TONES[named[1] % 8] if len(named) == 2 and named[1] < 16 else ""
        elif 30 <= number <= 37 or 90 <= number <= 97:
            colour = _TONES[number % 10]
        bold = number == 1 or (bold and number not in (0, 22))
        colour = "" if number in (0, 39) else colour
    return bold, colour
