"""The one redactor. Code that reads or makes a secret adds it to `SECRETS` there and then."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

MARK = "[REDACTED]"

# Passwords that labdeck was never told, known by the text before them.
_INTRODUCED = re.compile(
    r"""(\bIDENTIFIED\s+(?:WITH\s+\S+\s+)?BY\s+|(?:\b|_)PASSWORD\s*[=(]?\s*)"""
    r"""(?:'(?:[^'\\]|\\.|'')*+'?|"(?:[^"\\]|\\.|"")*+"?)"""
    r"""|(://[^\s/:@]*:)[^\s/]+(?=@)""",
    re.IGNORECASE | re.DOTALL,
)


class Redactor:
    """Finds and replaces known secrets, as typed and as URLs, JSON and SQL escape them."""

    def __init__(self) -> None:
        self._spellings: tuple[str, ...] = ()
        self._encoded: tuple[bytes, ...] = ()

    def add(self, *secrets: str | None) -> None:
        for secret in secrets:
            if secret and secret not in self._spellings:
                self._learn(secret)

    def _learn(self, secret: str) -> None:
        raw = secret.encode(errors="surrogateescape")
        escaped = (quote(raw, safe=""), quote_plus(raw), json.dumps(secret)[1:-1])
        known = {*self._spellings, secret, *escaped, secret.replace("'", "''")}
        # Longest first, so that a secret which contains another goes whole.
        self._spellings = tuple(sorted(known, key=len, reverse=True))
        self._encoded = tuple(
            spelling.encode(encoding, "replace")
            for spelling in self._spellings
            for encoding in ("utf-8", "utf-16-le")
        )

    def text(self, text: str) -> str:
        """Redact known secrets, and any password in an SQL clause or a URL."""
        for spelling in self._spellings:
            text = text.replace(spelling, MARK)
        lowered = text.lower()
        if "identified" in lowered or "password" in lowered or "://" in text:
            return _INTRODUCED.sub(lambda found: (found[1] or found[2]) + MARK, text)
        return text

    def value(self, value: Any) -> Any:
        """Redact every string in a tree of JSON values."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {key: self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        return value

    def data(self, data: bytes) -> bytes:
        """Redact known secrets and leave every other byte as it is."""
        for spelling in self._encoded:
            data = data.replace(spelling, MARK.encode())
        return data

    def stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Like `data`, in flat memory, for secrets that straddle chunks too."""
        held = b""
        for chunk in chunks:
            held += chunk
            cut = self.safe_cut(held)
            yield self.data(held[:cut])
            held = held[cut:]
        yield self.data(held)

    def safe_cut(self, data: bytes) -> int:
        """The last offset at which `data` can be split without cutting a secret in two."""
        cut, previous = len(data), -1
        while cut != previous:
            previous = cut
            for spelling in self._encoded:
                for start in range(max(0, cut - len(spelling) + 1), cut):
                    if spelling.startswith(data[start : start + len(spelling)]):
                        cut = start
                        break
        return cut

    def found_in(self, chunks: Iterable[bytes]) -> bool:
        """Whether a known secret occurs anywhere in a stream."""
        overlap = max(map(len, self._encoded), default=1)
        tail = b""
        for chunk in chunks:
            window = tail + chunk
            if any(spelling in window for spelling in self._encoded):
                return True
            tail = window[-overlap:]
        return False


SECRETS = Redactor()
