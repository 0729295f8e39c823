import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.base.errors import BadInput
from console.evidence import contents
from console.evidence.seal import sealed_bytes
from console.evidence.verify import verify_bundle
from console.wiring import suite_class
from tests.support.bundles import as_batch_attempt, edit, make_bundle, read, snapshot

GAP = "evidence_incomplete"
POOL = "lab-published/2026-10-25-cdc-lab-pool"


def verify(folder):
    return verify_bundle(folder, suite_class)


def reseal(bundle, **changes):
    document = read(bundle / "manifest.json") | changes
    (bundle / "manifest.json").write_bytes(sealed_bytes(document, sort_keys=True))


@pytest.fixture
def bundle(tmp_path):
    return make_bundle(tmp_path / "bundle", snapshots=[snapshot(0)])


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    return make_bundle(tmp_path_factory.mktemp("kept") / "bundle", snapshots=[snapshot(0)])


def test_a_moved_bundle_passes_with_every_file_covered(bundle, tmp_path):
    found = verify(bundle.rename(tmp_path / "移动 [x]"))
    assert (found.verdict, found.findings, found.uncovered) == ("pass", (), ())
    assert (found.kind, found.suite, found.intact) == ("labdeck", "command", True)


@given(st.data())
def test_any_changed_byte_fails(kept, choose):
    path = choose.draw(st.sampled_from(sorted(it for it in kept.rglob("*") if it.is_file())))
    original = path.read_bytes()
    changed = bytearray(original)
    changed[choose.draw(st.integers(0, len(original) - 1))] ^= choose.draw(st.integers(1, 255))
    path.write_bytes(changed)
    try:
        found = verify(kept)
    finally:
        path.write_bytes(original)
    assert (found.verdict, found.intact) == ("fail", False)
    assert path.name in found.findings[0]


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"\n", b" "), (b"{", b"\xef\xbb\xbf{"), (b'"version": 1', b'"version": 2'), (b"}\n", b"}")],
)
def test_a_manifest_that_still_parses_has_changed_all_the_same(bundle, old, new):
    path = bundle / "manifest.json"
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    assert verify(bundle).verdict == "fail"


@pytest.mark.parametrize("name", ["run.json", "snapshots.rec", "smoke-a/runner.log"])
def test_a_removed_file_fails(bundle, name):
    (bundle / name).unlink()
    found = verify(bundle)
    assert (found.verdict, found.findings[0]) == ("fail", f"{name} is missing")


@pytest.mark.parametrize("add", [lambda it: it.touch(), os.mkfifo, lambda it: it.symlink_to("x")])
def test_an_added_file_fails(bundle, add):
    add(bundle / "smoke-a/extra")
    found = verify(bundle)
    assert found.verdict == "fail"
    assert found.findings[0].startswith("smoke-a/extra is not")


@pytest.mark.parametrize("code", [0, 1])
def test_without_a_manifest_nothing_is_established(tmp_path, code):
    found = verify(make_bundle(tmp_path / "bundle", {"job": code}, close=False))
    assert found.verdict == GAP
    assert "manifest.json is missing" in found.findings[0]
    assert "job-a/result.json" in found.uncovered


def test_the_verdict_is_worked_out_again(tmp_path):
    bundle = make_bundle(tmp_path / "bundle", {"job": 1})
    reseal(bundle, verdict="pass")
    found = verify(bundle)
    assert found.verdict == "fail"
    assert "the run recorded pass, and its files now give fail" in found.findings


def test_a_later_format_is_named_not_failed(bundle):
    reseal(bundle, version=2)
    with pytest.raises(BadInput, match="format version"):
        verify(bundle)


def test_a_manifest_cannot_name_a_file_outside(bundle, tmp_path):
    files = read(bundle / "manifest.json")["files"]
    outside = shutil.copy(bundle / "run.json", tmp_path / "outside")
    reseal(bundle, files=files | dict.fromkeys(["../outside", str(outside)], files["run.json"]))
    assert set(verify(bundle).findings) == {"../outside is missing", f"{outside} is missing"}


def test_a_link_to_the_same_bytes_is_not_followed(bundle, tmp_path):
    (bundle / "smoke-a").symlink_to((bundle / "smoke-a").rename(tmp_path / "elsewhere"))
    found = verify(bundle)
    assert (found.verdict, found.cases) == ("fail", ())


def test_a_suite_that_is_not_installed_is_a_gap(tmp_path):
    bundle = make_bundle(tmp_path / "bundle", close=False)
    edit(bundle / "run.json", suite="os:system")
    assert "no suite 'os:system' is installed" in verify(bundle).findings[1]


def test_a_judge_that_breaks_is_a_gap(bundle, monkeypatch):
    monkeypatch.setattr(suite_class("command"), "judge", lambda folder: {}["kind"])
    found = verify(bundle)
    assert (found.verdict, found.findings[0]) == (
        GAP,
        "its files cannot be judged: KeyError('kind')",
    )


def test_a_batch_attempt_lists_what_no_digest_covers(tmp_path):
    attempt = as_batch_attempt(make_bundle(tmp_path / "attempt"))
    (attempt / "smoke-a/latest").symlink_to("runner.log")
    found = verify(attempt)
    assert (found.verdict, found.kind) == ("pass", "batch")
    assert found.uncovered == ("index.json", "plan.json", "smoke-a/result.json")
    (attempt / "smoke-a/runner.log").write_text("dome\n")
    assert verify(attempt).verdict == "fail"
    (attempt / "smoke-a/runner.log").unlink()
    assert verify(attempt).verdict == GAP


@pytest.mark.parametrize("name", ["index.json", "smoke-a/result.json", "smoke-a/events.jsonl"])
def test_a_pipe_in_a_batch_folder_is_never_opened(tmp_path, name):
    attempt = as_batch_attempt(make_bundle(tmp_path / "attempt"))
    (attempt / name).unlink(missing_ok=True)
    os.mkfifo(attempt / name)
    with pytest.raises(BadInput, match=f"{name} is a link or a pipe"):
        verify(attempt)


def test_what_is_no_bundle_is_bad_input(tmp_path):
    for path, message in ((tmp_path, "not a bundle"), (tmp_path / "x", "no such folder")):
        with pytest.raises(BadInput, match=message):
            verify(path)


@pytest.mark.parametrize("limit", ["MAX_ENTRIES", "MAX_LEVELS", "MAX_BYTES"])
def test_limits(bundle, monkeypatch, limit):
    monkeypatch.setattr(contents, limit, 1)
    with pytest.raises(BadInput, match="past a bundle's limits"):
        verify(bundle)


@pytest.mark.parametrize(
    ("name", "verdict", "reason"),
    [
        ("batch-tools/attempt-mixed", "fail", "hang: it timed out"),
        ("batch-tools/attempt-quarantined", GAP, "slot b was left quarantined"),
        ("batch-tools/attempt-runner-killed", GAP, "index.json is missing"),
        ("batch-tools/attempt-slots-busy", GAP, "never ran: slot already leased"),
        ("batch-tools/capture-cold", "pass", ""),
        ("batch-tools/capture-refused-not-idle", GAP, "not idle"),
        (POOL, GAP, "runner-smoke-attempt-1: smoke-left-p/runner.log is missing"),
        (f"{POOL}/cleanup-smoke-attempt-1", GAP, "plan.json is missing"),
        (f"{POOL}/review-live-a-admitted-attempt-1", GAP, "dispatched.txt is missing"),
        (f"{POOL}/review-live-a-rejected-attempt-1", GAP, "admission rejected"),
        (f"{POOL}/runner-smoke-attempt-1", GAP, "smoke-right: it has no result.json"),
        (f"{POOL}/scala-dual-slot-attempt-2", GAP, "shared-reader-a: it has no result.json"),
        ("lab-published/2026-10-26-capture-admission-release", GAP, "no zip can be checked"),
        ("lab-published/2026-10-27-capture-admission", GAP, "summary.json is missing"),
    ],
)
def test_what_the_batch_tools_wrote(shared, name, verdict, reason):
    found = verify(shared / "cases" / name)
    assert (found.verdict, found.intact) == (verdict, True)
    assert reason in "\n".join(found.findings)
    assert found.uncovered


def test_a_recorded_failure_stands_though_the_files_now_pass(bundle):
    reseal(bundle, verdict="fail")
    found = verify(bundle)
    assert (found.verdict, found.intact) == ("fail", True)
