"""The cases of a sweep, as rows and columns."""

from collections.abc import Sequence
from typing import NamedTuple

from console.evidence.verdict import CaseVerdict


class Matrix(NamedTuple):
    columns: list[str]
    rows: dict[str, dict[str, CaseVerdict]]


def matrix_of(cases: Sequence[CaseVerdict]) -> Matrix:
    rows: dict[str, dict[str, CaseVerdict]] = {}
    for case in cases:
        if case.cell:
            rows.setdefault(case.cell.row, {})[case.cell.column] = case
    return Matrix(list(dict.fromkeys(it for row in rows.values() for it in row)), rows)
