"""A form as data, so that one dialog serves every action."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from console.base.errors import BadInput

YES, NO, ALL = "yes", "no", "both"


class Field(NamedTuple):
    name: str
    label: str
    value: str = ""
    help: str = ""
    choices: Sequence[str] = ()
    required: bool = False
    check: Callable[[str], object] | None = None
    """Raises BadInput for a value that cannot be right, so that the form stays open."""
    remember: bool = False
    """Offer the last value again the next time."""
    path: Literal["", "lab", "here"] = ""
    """It is a path on the lab's host, or on this machine, and is completed from there."""
    complete: Callable[[str], Awaitable[str]] | None = None

    def fault(self, value: str) -> str | None:
        if not value:
            return f"{self.label} is needed." if self.required else None
        try:
            if self.check:
                self.check(value)
        except BadInput as error:
            return f"{self.label}: {error}"
        return None


class Form(NamedTuple):
    """With no fields it is a plain confirmation."""

    title: str
    verb: str
    """What the enter key does."""
    text: str = ""
    fields: Sequence[Field] = ()
    destructive: bool = False
    leads_on: bool = False
    """Another form follows it."""


Answers = Mapping[str, str]
