"""A statement as highlighted lines."""

from functools import lru_cache

from screens.lines import Line, Span

HIGHLIGHTED_LENGTH = 20_000
"""The rest of a longer statement is shown plain, since the lexer is slow."""
_TONES = {
    "Keyword": "bold accent",
    "Literal": "good",
    "Comment": "faint",
    "Name.Function": "special",
}


@lru_cache(maxsize=1)
def highlighted(statement: str) -> list[Line]:
    from pygments.lexers.sql import MySqlLexer

    head, rest = statement[:HIGHLIGHTED_LENGTH], statement[HIGHLIGHTED_LENGTH:]
    spans = [
        (text, _tone(".".join(kind))) for _, kind, text in MySqlLexer().get_tokens_unprocessed(head)
    ]
    lines: list[list[Span]] = [[]]
    for text, tone in (*spans, (rest, "")):
        first, *others = text.split("\n")
        lines[-1].append((first, tone))
        lines += [[(each, tone)] for each in others]
    return list(map(tuple, lines))


def _tone(token: str) -> str:
    return next((tone for kind, tone in _TONES.items() if token.startswith(kind)), "")
