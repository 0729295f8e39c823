"""What each tone looks like in the dark and light themes, and without colour."""

from functools import cache

from rich.style import Style
from textual.theme import Theme

_DARK_AND_LIGHT = {
    "ground": ("#14171c", "#fbfbfa"),
    "text": ("#d5dae2", "#22272e"),
    "faint": ("#8891a0", "#5f6873"),
    "rule": ("#3d4553", "#bcc3cc"),
    "accent": ("#6cb6ff", "#0a5dc2"),
    "good": ("#6bcf87", "#176f33"),
    "warning": ("#e8b855", "#8a5a00"),
    "bad": ("#ff7b72", "#c21f2b"),
    "special": ("#d2a8ff", "#7a3ed1"),
    "graph": ("#4a82bd", "#6fa3dc"),
    "bar": ("#222833", "#e8ebef"),
    "selected": ("#27405e", "#cfe3fb"),
}
_BACKGROUNDS = ("bar", "selected")
_WITHOUT_COLOUR = {
    "bold": Style(bold=True),
    "bad": Style(bold=True),
    "warning": Style(bold=True),
    "rule": Style(dim=True),
    "selected": Style(reverse=True),
}
NO_COLOUR = "plain"


@cache
def style_of(theme: str, tones: str) -> Style:
    if theme == NO_COLOUR:
        return sum((_WITHOUT_COLOUR.get(tone, Style()) for tone in tones.split()), Style())
    colours = _colours(theme)
    style = Style(color=colours["text"], bgcolor=colours["ground"])
    for tone in tones.split():
        if tone == "bold":
            style += Style(bold=True)
        elif tone in _BACKGROUNDS:
            style += Style(bgcolor=colours[tone])
        else:
            style += Style(color=colours[tone])
    return style


def dialog_theme(theme: str) -> Theme:
    """The same colours for Textual's own widgets."""
    colours = _colours(theme)
    return Theme(
        name=theme,
        dark=theme == "dark",
        primary=colours["accent"],
        warning=colours["warning"],
        error=colours["bad"],
        success=colours["good"],
        foreground=colours["text"],
        background=colours["ground"],
        surface=colours["bar"],
        panel=colours["selected"],
        variables={"text-muted": colours["faint"]},
    )


def _colours(theme: str) -> dict[str, str]:
    return {tone: pair[theme == "light"] for tone, pair in _DARK_AND_LIGHT.items()}
