"""The one redactor. Code that reads or makes a secret adds it to `SECRETS` there and then."""

import re
import sys
from binascii import a2b_base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from console.base.spellings import FILLER, Strength, encoded, escaped, reads_as_words, strength_of

MARK = "[REDACTED]"
CONTEXT_BYTES = 16 << 10
"""A secret, in any spelling, is taken to be no longer than this."""

# Passwords that labdeck was never told, known by the text before them.
_INTRODUCED = re.compile(
    r"""(\bIDENTIFIED\s+(?:WITH\s+\S+\s+)?BY\s+|(?:\b|_)PASSWORD\s*+[=(]?\s*)"""
    r"""(?:'(?:[^'\\]|\\.|'')*+'?|"(?:[^"\\]|\\.|"")*+"?)"""
    r"""|(://[^\s/:@]*:)[^\s/]+(?=@)""",
    re.IGNORECASE | re.DOTALL,
)
# Where a common word is a password, and blanking it tells nobody which word it is.
_PASSWORDS_PLACE = re.compile(
    rb"""(?:(?i:(?:passw(?:or)?d|pwd|secret(?:.?access)?(?:.?key)?|token)\\?["']?\s*[=:(>]"""
    rb"""|--password\s|password\s+is\s|identified\s+(?:with\s+\S+\s+)?by)\s*\\?["']?"""
    rb"""|://[^\s/:@]*:|(?<!\S)-p)\Z"""
)
_BASIC_LOGIN = re.compile(rb"Basic ([A-Za-z0-9+/]{4,400}=*)")
_IN_A_WORD = frozenset(it for it in range(256) if chr(it).isalnum() and it < 128) | {*b"_-"}
_GAP = b"[%s]*+" % FILLER
# A spelling this long holds a whole one of every fourth eight-byte word of the data.
_WORD_BYTES, _STRIDE = 8, 4
_LONG = _WORD_BYTES * (_STRIDE + 1) - 1

Span = tuple[int, int]


class Redactor:
    """Finds and replaces known secrets.

    A strong one is found anywhere, in its common encodings. Blanking a weak one everywhere would
    spell it out and break names: a guessable one goes only as a whole word, and a common one only
    where a password stands. Neither ever counts as found, so neither costs a file or a verdict.
    """

    def __init__(self) -> None:
        self._known: dict[str, Strength] = {}
        self._names = ""
        # Threads read these while secrets are added, so each is replaced and never changed.
        self._short: tuple[bytes, ...] = ()
        self._long: tuple[bytes, ...] = ()
        self._words_of_long: frozenset[int] = frozenset()
        self._weak: dict[bytes, Strength] = {}

    @property
    def knows_weak(self) -> bool:
        return bool(self._weak)

    def add(self, *secrets: str | None) -> None:
        for secret in secrets:
            if secret and secret not in self._known:
                self._learn(secret)

    def spare(self, names: Iterable[object]) -> None:
        """These ids and paths are shown as they are, so words in them are common ones."""
        self._names += "\n".join(map(str, names)) + "\n"
        anew = Redactor()  # Aside, so that another thread never finds this one empty.
        anew._names = self._names
        anew.add(*self._known)
        vars(self).update(vars(anew))

    def _learn(self, secret: str) -> None:
        strength = strength_of(secret)
        if secret in self._names and (strength != "strong" or reads_as_words(secret)):
            strength = "common"
        self._known[secret] = strength
        if strength != "strong":
            self._weak = self._weak | dict.fromkeys(escaped(secret), strength)
            return
        spellings = encoded(secret)
        long = [it for it in spellings if len(it) >= _LONG]
        self._words_of_long |= {
            int.from_bytes(it[start : start + _WORD_BYTES], sys.byteorder)
            for it in long
            for start in range(_WORD_BYTES * _STRIDE)
        }
        self._long += tuple(long)
        self._short += tuple(spellings.difference(long))

    def text(self, text: str) -> str:
        """Redact known secrets, and any password in an SQL clause or a URL."""
        data = text.encode(errors="backslashreplace")
        if (spans := self._spans(data)) or not text.isascii():  # No record holds a lone surrogate.
            text = _blanked(data, spans).decode(errors="replace")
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

    def data(self, data: bytes, *, after: bytes = b"") -> bytes:
        """Redact known secrets and leave every other byte as it is. One may begin in `after`."""
        whole = after + data
        return _blanked(whole, self._spans(whole), len(after))

    def file_name(self, name: bytes) -> bytes:
        return _blanked(name, _merged(self._strong_spans(name)))

    def stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Like `data`, in flat memory, for secrets that straddle chunks too."""
        held, start = b"", 0
        for chunk in chunks:
            held += chunk
            if len(held) > start + 2 * CONTEXT_BYTES:
                spans, cut = self._spans(held), len(held) - CONTEXT_BYTES
                cut = next((end for begin, end in spans if begin < cut < end), cut)
                yield _blanked(held[:cut], [it for it in spans if it[0] < cut], start)
                start = min(cut, CONTEXT_BYTES)
                held = held[cut - start :]
        yield _blanked(held, self._spans(held), start)

    def safe_cut(self, data: bytes, least: int = 1) -> int:
        """Where to split `data` so that it does not end in `least` or more bytes of a secret."""
        tail = data[-CONTEXT_BYTES:]
        bare, begun = tail.translate(None, FILLER), 0
        for spelling in (*self._short, *self._long):
            start = bare.find(spelling[:least], max(0, len(bare) - len(spelling) + 1))
            while start >= 0 and not spelling.startswith(bare[start:]):
                start = bare.find(spelling[:least], start + 1)
            begun = max(begun, len(bare) - start if start >= 0 else 0)
        cut = len(tail)
        while begun:
            cut -= 1
            begun -= tail[cut] not in FILLER
        cut = next((begin for begin, end in self._spans(tail) if begin < cut < end), cut)
        return len(data) - len(tail) + cut

    def found_in(self, chunks: Iterable[bytes]) -> bool:
        """Whether a strong secret occurs anywhere in a stream."""
        overlap = max(map(len, (*self._short, *self._long)), default=1)
        tail = b""
        for chunk in chunks:
            window = tail + chunk.translate(None, FILLER)
            if self._spellings_in(window):
                return True
            tail = window[-overlap:]
        return False

    def _spellings_in(self, bare: bytes) -> list[bytes]:
        """One pass over a sample of the data rules out all the long spellings, however many."""
        possible = self._short
        if len(bare) >= _LONG:
            words = memoryview(bare)[: len(bare) - len(bare) % _WORD_BYTES].cast("Q")
            if not self._words_of_long.isdisjoint(words[::_STRIDE]):
                possible += self._long
        return [spelling for spelling in possible if spelling in bare]

    def _spans(self, data: bytes) -> list[Span]:
        spans = self._strong_spans(data)
        if self._weak:
            spans += self._weak_spans(data)
        return spans and _merged(spans)

    def _strong_spans(self, data: bytes) -> list[Span]:
        spans = []
        for spelling in self._spellings_in(data.translate(None, FILLER)):
            pattern = _GAP.join(re.escape(bytes([byte])) for byte in spelling)
            spans += [found.span() for found in re.finditer(pattern, data)]
        return spans

    def _weak_spans(self, data: bytes) -> Iterator[Span]:
        for word, strength in self._weak.items():
            end = 0
            while (start := data.find(word, end)) >= 0:
                end = start + len(word)
                if not _IN_A_WORD.isdisjoint(data[end : end + 1]):
                    continue
                starts_word = _IN_A_WORD.isdisjoint(data[max(0, start - 1) : start])
                if (starts_word and strength == "guessable") or _is_passwords_place(data, start):
                    yield start, end
        for login in _BASIC_LOGIN.finditer(data):
            with suppress(ValueError):
                if a2b_base64(login[1]).partition(b":")[2] in self._weak:
                    yield login.span(1)


def _is_passwords_place(data: bytes, start: int) -> bool:
    earliest = max(0, start - 80)
    before = data[earliest:start].rstrip(b" \t\r\n\\'\"").lower()
    may_be = before.endswith((b"=", b":", b"(", b">", b"password", b" is", b" by", b"-p"))
    return may_be and _PASSWORDS_PLACE.search(data, earliest, start) is not None


def _merged(spans: Iterable[Span]) -> list[Span]:
    """In order, so that secrets which overlap go as one."""
    merged: list[Span] = []
    for begin, end in sorted(spans):
        if merged and begin < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((begin, end))
    return merged


def _blanked(data: bytes, spans: Iterable[Span], start: int = 0) -> bytes:
    pieces = []
    for begin, end in spans:
        if end > start:
            pieces.append(data[start:begin])
            start = end
    return MARK.encode().join([*pieces, data[start:]])


SECRETS = Redactor()
