"""What names one piece of rule work."""

import re
import secrets
import time

from console.base.errors import BadInput
from console.base.files import json_bytes
from console.base.hashing import sha256_bytes
from probes.records import Record

_CORRELATION = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


def digest_of(*values: object) -> str:
    return sha256_bytes(json_bytes(values))


def checked_correlation(text: str) -> str:
    """It becomes part of artifact keys."""
    if not _CORRELATION.fullmatch(text):
        raise BadInput(
            f"{text[:140]!r} is not a correlation id: use up to 128 ASCII letters, digits, "
            "'.', '_' and '-', starting with a letter or digit"
        )
    return text


def new_correlation() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}"


class Task(Record):
    """One node of one flow under one correlation id. It has at most one run."""

    deployment: str
    environment: str
    flow: str
    flow_version: str
    node: str
    correlation: str

    @property
    def task(self) -> "Task":
        """These fields alone, out of a record that has more."""
        return Task(*(getattr(self, name) for name in Task.__struct_fields__))
