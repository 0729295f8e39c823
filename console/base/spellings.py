"""How strong a secret is, and the ways in which programs write it."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Literal
from urllib.parse import quote, quote_plus

FILLER = b"\0\t\n\r "
"""Left out of a search, which then sees through wrapped lines, spaced hex, UTF-16 and UTF-32."""

Strength = Literal["common", "guessable", "strong"]
"""`common` turns up in ordinary text, like `test`; `guessable` could be a name, like `test123`."""

_ONE_WORD = re.compile(r"[^\W\d_]{1,15}|[\d.]{1,11}|\W{1,5}")
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{2,}+[-_. ]?|[A-Z]{2,}+[-_. ]?)++\d*")
_XML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def strength_of(secret: str) -> Strength:
    length = len(secret.encode(errors="replace").translate(None, FILLER))
    is_one_case = secret in (secret.lower(), secret.upper(), secret.capitalize())
    if length < 3 or (_ONE_WORD.fullmatch(secret) and (is_one_case or length < 6)):
        return "common"
    return "guessable" if length < 8 or (length < 12 and reads_as_words(secret)) else "strong"


def reads_as_words(secret: str) -> bool:
    return _WORDS.fullmatch(secret) is not None


def escaped(secret: str) -> set[bytes]:
    """As typed, and as URLs, JSON, SQL, XML and shells escape it."""
    raw = secret.encode(errors="surrogateescape")
    in_url, in_xml = quote(raw, safe=""), secret.translate(_XML)
    in_attribute = in_xml.replace('"', "&quot;")
    texts = {
        *(secret, in_url, quote(raw), quote_plus(raw)),
        re.sub("%..", lambda found: found[0].lower(), in_url),
        *(json.dumps(secret, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)),
        *(secret.replace("'", it) for it in ("''", "'\\''", "'\"'\"'")),
        re.sub(r"['\\]", r"\\\g<0>", secret),
        *(in_xml, in_attribute),
        *(in_attribute.replace("'", it) for it in ("&apos;", "&#39;", "&#x27;")),
    }
    return {raw, *(text.encode(errors="backslashreplace") for text in texts)}


def encoded(secret: str) -> set[bytes]:
    """Escaped, in hex, in base64 and in wide characters; each without its filler."""
    raw = secret.encode(errors="surrogateescape")
    wide = (secret.encode(it, "replace") for it in ("utf-16-le", "utf-16-be", "utf-32-le"))
    forms = {*escaped(secret), *wide, raw.hex().encode(), raw.hex().upper().encode()}
    return {form.translate(None, FILLER) for form in (*forms, *_in_base64(raw))}


def _in_base64(raw: bytes) -> Iterator[bytes]:
    """The characters that its bytes alone decide, wherever it starts in a group of three."""
    for lead in range(3):
        text = b64encode(bytes(lead) + raw)[(8 * lead + 5) // 6 : 8 * (lead + len(raw)) // 6]
        yield from (text, text.replace(b"+", b"-").replace(b"/", b"_"))
