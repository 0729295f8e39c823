"""A session's open transaction, and which statement would commit it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from console.base.redaction import SECRETS
from console.base.text import shortened
from console.suites.faults.relay.statements import Statement, headline

MAX_KEPT_STATEMENTS = 40
MAX_SHOWN_CHARACTERS = 300
_KEPT_OF_A_FORM = 3
_MAX_FORMS = 200
_SETS_A_PASSWORD = ("identified", "password")


class Sent:
    """A statement as it was run, with its parameters if it was prepared."""

    def __init__(self, statement: Statement, values: Iterator[str] | None = None) -> None:
        self.statement, self._values = statement, values

    @cached_property
    def shown(self) -> str:
        form = self.statement.form
        if any(word in form for word in _SETS_A_PASSWORD):
            return form[:MAX_SHOWN_CHARACTERS]
        text = self.statement.text.decode(errors="replace")
        if values := ", ".join(self._values or ()):
            text += f" -- with {values}"
        return shortened(" ".join(SECRETS.text(text).split()), MAX_SHOWN_CHARACTERS)


@dataclass(frozen=True)
class Commit:
    forms: tuple[str, ...]
    """Those of its writes, each once, in the order of their first use."""
    sent: tuple[Sent, ...]
    """The first statements of each form, and last the one that commits."""
    length: int

    @property
    def shape(self) -> frozenset[str]:
        """The same for a batch of three rows and one of three hundred."""
        return frozenset(self.forms)

    @property
    def label(self) -> str:
        return ", ".join(dict.fromkeys(map(headline, self.forms)))

    def statements(self) -> tuple[str, ...]:
        *first, last = (it.shown for it in self.sent)
        left_out = self.length - len(self.sent)
        return (*first, *([f"-- and {left_out:,} more"] if left_out else []), last)


class Session(NamedTuple):
    """A value, so that the statements of a query can be tried out before they are sent."""

    autocommit: bool = True
    began: bool = False
    """It is in a transaction that autocommit does not end."""
    has_locks: bool = False
    forms: tuple[str, ...] = ()
    sent: tuple[Sent, ...] = ()
    length: int = 0

    def after(self, sent: Sent) -> tuple["Session", Commit | None]:
        """The session once this has run, and what it commits. To commit no write is no commit."""
        statement = sent.statement
        form, effect = statement.form, statement.effect
        is_alone = self.autocommit and not self.began
        match effect:
            case "write" if is_alone:
                return self, Commit((form,), (sent,), 1)
            case "write":
                return self._with(sent, form), None
            case "opaque":
                return self if is_alone else self._with(sent, form), self._commit(sent, form)
            case "implicit" | "xa prepare" | "xa commit":
                return self.emptied(), self._commit(sent, form)
            case "commit" | "rollback":
                chains = "and chain" in form
                return self.emptied(began=chains), self._commit(
                    sent
                ) if effect == "commit" else None
            case "begin" | "xa start":
                return self.emptied(began=True)._with(sent), self._commit(sent)
            case "lock":
                return self.emptied()._replace(has_locks=True), self._commit(sent)
            case "unlock" if self.has_locks:
                return self.emptied()._replace(has_locks=False), self._commit(sent)
            case "autocommit on" if not self.autocommit:
                return self.emptied()._replace(autocommit=True), self._commit(sent)
            case "autocommit off":
                return self._replace(autocommit=False), None
        return self if is_alone else self._with(sent), None

    def emptied(self, *, began: bool = False) -> "Session":
        return Session(self.autocommit, began, self.has_locks and not began)

    def _with(self, sent: Sent, *written: str) -> "Session":
        alike = sum(it.statement.form == sent.statement.form for it in self.sent)
        has_room = len(self.sent) < MAX_KEPT_STATEMENTS and alike < _KEPT_OF_A_FORM
        kept = (*self.sent, sent) if has_room else self.sent
        forms = self._forms_with(written)
        return Session(self.autocommit, self.began, self.has_locks, forms, kept, self.length + 1)

    def _commit(self, sent: Sent, *written: str) -> Commit | None:
        forms = self._forms_with(written)
        return Commit(forms, (*self.sent, sent), self.length + 1) if forms else None

    def _forms_with(self, written: Iterable[str]) -> tuple[str, ...]:
        return (*self.forms, *(it for it in written if it not in self.forms))[:_MAX_FORMS]
