"""Folders in the layouts that the lab came to use after its first."""

import json
import zipfile

import pytest

from console.base.hashing import sha256_bytes, sha256_file
from console.evidence.verify import verify_bundle
from console.wiring import suite_class

MEMBER, DATA = "run-1/receipt.json", b'{"exit_code": 0}\n'
ENTRY = {"bytes": len(DATA), "sha256": sha256_bytes(DATA)}
SHAPES = {
    "entries": lambda whole: {"entries": [{"path": MEMBER, **ENTRY}]},
    "files": lambda whole: {"files": {"e.zip": {"sha256": whole, "entries": {MEMBER: ENTRY}}}},
    "by zip": lambda whole: {"e.zip": {"sha256": whole, "size": 1, "members": {MEMBER: ENTRY}}},
}


def published(folder, shape, members):
    with zipfile.ZipFile(folder / "e.zip", "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    (folder / "archive-index.json").write_text(json.dumps(shape(sha256_file(folder / "e.zip"))))
    return verify_bundle(folder, suite_class)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_each_shape_of_index_is_checked(tmp_path, shape):
    sound = published(tmp_path, shape, {MEMBER: DATA})
    assert (sound.intact, sound.findings) == (True, ("summary.json is missing",))
    assert sound.uncovered == ("archive-index.json",)
    changed = published(tmp_path, shape, {MEMBER: DATA.replace(b"0", b"1")})
    assert (changed.verdict, changed.intact) == ("fail", False)
    assert changed.findings[0] == f"{MEMBER} in e.zip does not have its recorded digest"
    assert not published(tmp_path, shape, {MEMBER: DATA, "added": b""}).intact


@pytest.mark.parametrize("index", [{"zips": ["e.zip"]}, [], {}, {"entries": {"a": 1}}])
def test_an_unknown_shape_is_unknown_and_not_damaged(tmp_path, index):
    found = published(tmp_path, lambda _: index, {MEMBER: DATA})
    assert (found.verdict, found.intact) == ("evidence_incomplete", True)
    assert "unknown shape" in found.findings[0]
    assert "e.zip" in found.uncovered


@pytest.mark.parametrize(
    ("receipt", "idle_before", "idle_after", "verdict"),
    [
        ({"exit_code": 0, "after_idle": True}, True, True, "pass"),
        ({"exit_code": 1, "after_idle": True}, True, True, "fail"),
        ({"after_idle": True}, True, True, "evidence_incomplete"),
        ({"exit_code": 0, "after_idle": False}, True, True, "evidence_incomplete"),
        ({"exit_code": 0, "after_idle": True}, False, True, "evidence_incomplete"),
        ({"exit_code": 0, "after_idle": True}, True, False, "evidence_incomplete"),
    ],
)
def test_a_test_runners_receipt_is_judged(tmp_path, receipt, idle_before, idle_after, verdict):
    for name, document in {
        "before.json": {"idle": idle_before},
        "release.json": [{"idle": False}, {"idle": idle_after}],
        "receipt.json": {"slot": "a", "suites": ["shop.Spec"], **receipt},
    }.items():
        (tmp_path / name).write_text(json.dumps(document))
    found = verify_bundle(tmp_path, suite_class)
    assert (found.verdict, found.suite, found.cases[0].name) == (verdict, "tests", "shop.Spec")
