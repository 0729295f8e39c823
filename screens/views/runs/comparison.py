"""Two runs side by side: what came out differently, and the patch between their sources."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from console import suite_actions
from console.evidence.results import Difference, Side
from screens.lines import Cell, Line, line, state
from screens.panes.table import Column, Table
from screens.panes.text import LONGEST_LINE, Text
from screens.views.view import Subject, View, ViewContext

_DIGEST_LENGTH = 12
# A timing is listed once it has moved by both of these.
_NOTABLE_SECONDS, _NOTABLE_SHARE = 0.5, 0.2
_TONE_OF_START = {"+": "good", "-": "bad", "@": "accent", "d": "bold", "#": "warning"}
_IN_THE_PATCH = ("candidate_sha256", "source_sha256", "production_sha256", "test_sha256")


class _Row(NamedTuple):
    kind: str
    name: str
    before: str | None
    after: str | None


class _Patch(Text):
    whole = ""

    def tell(self, patch: str) -> None:
        self.whole = patch
        rows = patch.removesuffix("\n").split("\n") if patch else []
        shown, in_heading = [], False
        for row in rows:
            in_heading = row.startswith("diff ") or (in_heading and not row.startswith("@@"))
            if not (in_heading and row.startswith(("---", "+++"))):  # They repeat the name.
                shown.append(_toned(row))
        self.show(shown or [line(("The sources are the same.", "faint"))])

    @property
    def focusable(self) -> bool:
        return bool(self.whole)

    def selected_text(self) -> str:
        return self.whole


def _toned(row: str) -> Line:
    text = row[:LONGEST_LINE].removesuffix("\r").expandtabs(4)
    return line((text, _TONE_OF_START.get(row[:1], "")))


def _rows(found: Difference) -> Iterator[_Row]:
    for kind, changes in (
        ("verdict", found.verdicts),
        ("test", found.tests),
        ("heap", found.heaps),
        ("setting", found.environment),
        ("option", [it for it in found.options if it.name != "candidate"]),
    ):
        yield from (_Row(kind, it.name, it.before, it.after) for it in changes)
    for it in found.candidate:
        if not (found.patch and it.name in _IN_THE_PATCH):
            digests = (side and side[:_DIGEST_LENGTH] for side in (it.before, it.after))
            yield _Row("digest", it.name, *digests)
    for timing in found.timings:
        before, after = timing.before_seconds, timing.after_seconds
        if (
            before
            and after
            and abs(after - before) > max(_NOTABLE_SECONDS, _NOTABLE_SHARE * before)
        ):
            yield _Row("time", timing.name, f"{before:.1f}s", f"{after:.1f}s")


def _value(text: str | None) -> Cell:
    if text is None:
        return "–", "faint"
    word = text.partition(":")[0]
    return text, "good" if word == "passed" else state(word)[1]


def _in_full(row: _Row) -> Line:
    return line(f"{row.name}: ", _value(row.before), (" → ", "faint"), _value(row.after))


def _side(label: str, side: Side) -> Line:
    changed = ("" if side.intact else " Its files have changed.", "bad")
    return line((label, "faint"), f"{Path(side.bundle).name}  ", state(side.verdict), changed)


class RunComparisonView(View):
    title = "compare"
    hints = ("back", "next_pane", "filter", "copy", "save")

    def __init__(self, context: ViewContext, before: str, after: Subject) -> None:
        super().__init__(context)
        assert after.bundle is not None
        self.about = after
        self._request = suite_actions.diff.request(
            before=Path(before), after=Path(after.bundle), patch=True
        )
        self._is_loaded = False
        self._sides, self._patch = Text("Runs"), _Patch("Patch", indent=1)
        self._sides.show([line(("Comparing…", "faint"))])
        columns: list[Column[_Row]] = [
            Column("What", lambda row: (row.kind, "faint"), spare=1),
            Column("Name", lambda row: row.name, most=60),
            Column("Before", lambda row: _value(row.before), most=40),
            Column("After", lambda row: _value(row.after)),
        ]
        self._changes = Table("Changes", columns, lambda row: row[:2], note=_in_full)
        self.panes = (self._sides, self._changes, self._patch)

    async def load(self) -> None:
        if not self._is_loaded:  # Bundles never change, and comparing reads every byte of both.
            found = await self.context.origin.call(self._request)
            self._is_loaded = True
            self._sides.show([_side("Before  ", found.before), _side("After   ", found.after)])
            self._changes.empty = "The verdicts, tests, settings and options are the same."
            self._changes.show(list(_rows(found)))
            self._patch.tell(found.patch or "")
