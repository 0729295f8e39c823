"""What a run passes, `verify` can read."""

import pytest

from console.evidence import contents, room
from console.evidence.bundle import Outcome, close_bundle, publish_case
from console.evidence.contents import contents_of
from console.evidence.room import Room
from console.evidence.verdict import CaseVerdict, Judgement


def staged(folder, files):
    for name, size in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x" * size)
    return folder


def test_a_file_too_deep_to_verify_is_withheld_and_the_deepest_other_is_not(tmp_path):
    files = {"d/" * depth + "f": 1 for depth in (62, 63, 400)}
    findings = publish_case(
        tmp_path / "out" / "job", staged(tmp_path / "in", files), {}, lambda _: {}
    )
    assert [it.rpartition(": ")[2] for it in findings] == ["it is more than 64 levels deep"] * 2
    assert f"job/{'d/' * 62}f" in contents_of(tmp_path / "out").sizes


@pytest.mark.parametrize(
    ("limit", "value"),
    [("WORKERS_ENTRIES", 42), ("WORKERS_BYTES", 400), ("WORKERS_LIST_BYTES", 4000)],
)
def test_cases_share_a_bundles_room_even_across_a_crash(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(room, limit, value)
    staging = staged(tmp_path / "in", {f"f{number:02}": 10 for number in range(35)})
    bundle = tmp_path / "out"
    assert publish_case(bundle / "one", staging, {}, lambda _: {}, room=Room()) == []
    findings = publish_case(bundle / "two", staging, {}, lambda _: {}, room=Room.left_in(bundle))
    assert len(contents_of(bundle).sizes) == 40
    assert (len(findings), findings[-1]) == (21, "10 more of two's files were withheld")


@pytest.mark.parametrize("intrusion", ["a link", "too many files"])
def test_a_bundle_that_a_job_made_unverifiable_cannot_pass(tmp_path, monkeypatch, intrusion):
    if intrusion == "a link":
        (tmp_path / "link").symlink_to("elsewhere")
    else:
        monkeypatch.setattr(contents, "MAX_ENTRIES", 1)
        staged(tmp_path, {"a": 1, "b": 1})
    passed = Judgement((CaseVerdict("job", "pass"),))
    manifest, _ = close_bundle(tmp_path, lambda _: passed, Outcome("finished", 1, (), {}, (), ()))
    assert manifest.verdict == "evidence_incomplete"
