from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from console.runs.journal import Journal, read_record
from console.runs.plan import Plan, PlannedCase
from console.runs.records import CaseOutcome, RunRecord
from console.runs.summary import CHANGES_NAME, RECORD_NAME, read_summary, run_folder
from console.watch.snapshot import CaseStatus, RunStatus
from probes.host.processes import own_id

RUN = "20260101-000000-0000"


class Saved:
    def __init__(self, folder, count):
        names = [f"j{number}" for number in range(count)]
        lines = tuple(CaseStatus(name, "waiting") for name in names)
        status = RunStatus(RUN, "own", "ann", "running", "/bundle", 1, cases=lines)
        plan, cases = (
            Plan(tuple(map(PlannedCase, names)), 0),
            [CaseOutcome(n, None, n) for n in names],
        )
        self.record = RunRecord(1, own_id(), status, {}, plan, cases, {})
        self.pool = SimpleNamespace(state_folder=folder)
        self.folder = run_folder(self.pool, RUN)
        self.journal = Journal(self.folder, self.record)
        self.journal.save(durable=False)

    def change(self, kind, number, text):
        record, lines = self.record, list(self.record.status.cases)
        if kind == "line":
            lines[number] = replace(lines[number], detail=text)
            record.status = replace(record.status, cases=tuple(lines), phase=text[:5])
        elif kind in ("case", "published"):
            self.journal.follow(record.cases[number])
            record.cases[number].error, record.cases[number].published = text, kind == "published"
        elif kind == "memo":
            record.memo["key"] = text
        else:
            getattr(record, kind).append(text)
        self.journal.save(durable=False)


KINDS = st.sampled_from(["line", "case", "published", "memo", "gaps", "notes", "secrets"])
TEXTS = st.text(max_size=4) | st.just("long\n" * 8000)


@given(changes=st.lists(st.tuples(KINDS, st.integers(0, 2), TEXTS), max_size=12))
def test_what_is_read_is_what_was_last_saved(tmp_path_factory, changes):
    saved = Saved(tmp_path_factory.mktemp("journal"), 3)
    for change in changes:
        saved.change(*change)
        assert read_record(saved.folder) == saved.record
        assert read_summary(saved.pool, RUN).status == saved.record.status


def test_a_torn_line_costs_itself_and_older_changes_never_undo_a_newer_record(tmp_path):
    saved = Saved(tmp_path, 1)
    for detail in ("first", "second"):
        saved.change("line", 0, detail)
    changes = saved.folder / CHANGES_NAME
    changes.write_bytes((earlier := changes.read_bytes())[:-9])
    assert read_record(saved.folder).status.cases[0].detail == "first"
    saved.change("line", 0, "third")
    saved.change("memo", 0, "which writes the whole")
    changes.write_bytes(earlier)
    assert read_record(saved.folder) == saved.record


def test_the_bytes_written_for_a_case_do_not_grow_with_the_cases(tmp_path):
    def bytes_a_case(count):
        saved, total, whole = Saved(tmp_path / str(count), count), 0, None
        for number in range(count):
            for kind in ("line", "case", "published"):
                before = (saved.folder / CHANGES_NAME).stat().st_size
                saved.change(kind, number, "text")
                total += max(0, (saved.folder / CHANGES_NAME).stat().st_size - before)
                record = (saved.folder / RECORD_NAME).stat()
                total += record.st_size if whole != (whole := record.st_mtime_ns) else 0
        return total / count

    assert bytes_a_case(1000) < 2 * bytes_a_case(100)
