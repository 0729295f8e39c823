"""The table definitions in the user's copy of xxl-job's schema file."""

import re
from collections.abc import Iterator
from pathlib import Path

from console.base.documents import read_text
from console.base.errors import BadInput

MAX_SCHEMA_BYTES = 1 << 20
TABLES = tuple(
    f"xxl_job_{name}" for name in ("group", "info", "lock", "log", "log_report", "registry", "user")
)
_TOKEN = re.compile(
    r"""(?P<comment>(?:--(?=\s|\Z)|\#)[^\r\n]*|/\*.*?\*/)"""
    r"""|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|`[^`]*+`"""
    r"""|(?P<unclosed>['"`]|/\*)|(?P<end>;)|[^-#/'"`;]+|.""",
    re.DOTALL,
)
_DEFINITION = re.compile(
    r"(?:CREATE\s+TABLE(?:\s+IF\s+NOT\s+EXISTS)?|ALTER\s+TABLE"
    r"|CREATE\s+(?:UNIQUE\s+)?INDEX\s+\S+\s+ON)"
    r"\s*(?P<table>`[^`]*`|[\w$]+)\s*(?P<qualified>\.)?",
    re.IGNORECASE,
)


def read_definitions(path: Path) -> list[str]:
    """Only the statements that define tables.

    The rest of the file chooses the database `xxl_job`, and seeds it with a well-known password
    and token, so it is never run.
    """
    definitions, tables = [], set()
    for statement in _statements(read_text(path, MAX_SCHEMA_BYTES), path):
        if found := _DEFINITION.match(statement):
            if found["qualified"]:
                raise BadInput(
                    f"{path}: a table is defined in the database {found['table']}; "
                    "leave that name out, since each run makes a database of its own"
                )
            definitions.append(statement)
            tables.add(found["table"].strip("`"))
    if missing := [table for table in TABLES if table not in tables]:
        raise BadInput(f"{path}: not xxl-job's schema; it does not create {', '.join(missing)}")
    return definitions


def _statements(text: str, path: Path) -> Iterator[str]:
    parts: list[str] = []
    for token in _TOKEN.finditer(text):
        if token.lastgroup == "unclosed":
            line = text.count("\n", 0, token.start()) + 1
            raise BadInput(f"{path}: the {token[0]} on line {line} is never closed")
        if token.lastgroup == "end":
            yield "".join(parts).strip()
            parts = []
        else:
            parts.append(" " if token.lastgroup == "comment" else token[0])
    yield "".join(parts).strip()
