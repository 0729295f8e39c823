import io
import os
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.base.errors import BadInput, LabError, Refused
from console.base.hashing import sha256_bytes, sha256_file
from console.evidence.archive.writing import archive_bundles
from console.evidence.bundle import LeaseUse
from console.evidence.verify import verify_bundle
from console.lab.context import Lab
from console.lab.leases import actions as leases
from console.lab.leases import store
from console.wiring import suite_class
from tests.support.bundles import START_NS, as_batch_attempt, edit, make_bundle, read

IDLE = {"sessions": "", "transactions": ""}
UNSEEN = {"sessions": None, "transactions": None}


def archive(output, *bundles, lab=None, candidate=None):
    return archive_bundles(lab or Lab(), bundles, output, candidate, suite_class)


def jar(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as made:
        made.writestr("app.properties", data * 5)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    root = tmp_path_factory.mktemp("published")
    good = make_bundle(root / "good", files={"out/说明.txt": b"text"}, sources={"a": "mended"})
    bad = make_bundle(root / "bad", {"smoke": 1}, sources={"a": "broken"})
    archive(root / "out", good, bad)
    return root / "out"


def test_failed_attempts_have_their_own_zip_and_the_index_holds(published):
    index = read(published / "archive-index.json")
    assert [each["file"] for each in index["archives"]] == ["evidence.zip", "failed-attempts.zip"]
    for entry, group in zip(index["archives"], ("good", "bad"), strict=True):
        assert list(entry) == ["file", "sha256", "members"]
        assert entry["sha256"] == sha256_file(published / entry["file"])
        with zipfile.ZipFile(published / entry["file"]) as zipped:
            members = {name: sha256_bytes(zipped.read(name)) for name in zipped.namelist()}
        files = filter(os.path.isfile, (published.parent / group).rglob("*"))
        originals = {str(it.relative_to(published.parent)): sha256_file(it) for it in files}
        assert entry["members"] == members == originals


def test_the_candidate_is_that_of_the_bundle_that_passed(published):
    for name in ("candidate.json", "source.zip"):
        original = published.parent / "good/candidate" / name
        assert (published / name).read_bytes() == original.read_bytes()


def test_the_summary_and_cleanup(published):
    summary, cleanup = read(published / "summary.json"), read(published / "final-cleanup.json")
    assert [(it["group"], it["case"], it["verdict"]) for it in summary["cases"]] == [
        ("good", "smoke", "pass"),
        ("bad", "smoke", "fail"),
    ]
    assert summary["cleanup"] == cleanup
    assert cleanup == {
        "a": {"lease_released": True, "source": IDLE, "state": IDLE},
        "observed_ns": START_NS + 2 * 10**9,
    }


def test_verify_accepts_it_and_what_is_unpacked_from_it(published, tmp_path):
    found = verify_bundle(published, suite_class)
    assert (found.kind, found.intact, found.uncovered) == ("published", True, ())
    assert [(case.name, case.verdict) for case in found.cases] == [
        ("good", "pass"),
        ("bad", "fail"),
    ]
    with zipfile.ZipFile(published / "evidence.zip") as zipped:
        zipped.extractall(tmp_path)
    assert verify_bundle(tmp_path / "good", suite_class).verdict == "pass"


@given(st.data())
def test_any_changed_byte_in_it_shows(published, choose):
    path = choose.draw(st.sampled_from(sorted(published.iterdir())))
    original = path.read_bytes()
    changed = bytearray(original)
    changed[choose.draw(st.integers(0, len(original) - 1))] ^= choose.draw(st.integers(1, 255))
    path.write_bytes(changed)
    try:
        assert not verify_bundle(published, suite_class).intact
    finally:
        path.write_bytes(original)


def test_the_labs_own_index_is_checked_member_by_member(tmp_path):
    archive(out := tmp_path / "out", make_bundle(tmp_path / "good"))
    (out / "summary.json").write_text('{"status": "complete"}')
    assert verify_bundle(out, suite_class).verdict == "evidence_incomplete"
    (entry,) = read(out / "archive-index.json")["archives"]
    entry["members"] |= {"good/run.json": "0" * 64, "../x": "0" * 64}
    edit(out / "archive-index.json", archives=[entry])
    assert verify_bundle(out, suite_class).findings[:2] == (
        "evidence.zip lacks ../x",
        "good/run.json in evidence.zip does not have its recorded digest",
    )


def test_without_a_pool_it_claims_no_scan(published):
    scan = read(published / "credential-scan.json")
    assert (scan["files_and_nested_members_checked"], scan["actual_secret_matches"]) == (0, None)
    assert scan["scope"].startswith("not scanned")
    assert "it was not scanned for credentials" in verify_bundle(published, suite_class).findings


@pytest.mark.parametrize("leak", ["password", "token", None])
def test_the_scan_knows_the_pools_secrets_and_looks_inside_zips(mariadb_lab, tmp_path, leak):
    pool = mariadb_lab.pool
    with pool.lock():
        token = store.create(pool, "b", "ann", store.LeaseNote(1)).file.token
    secret = {"password": pool.slot("b").login("state").password, "token": token, None: "none"}[
        leak
    ]
    attempt = as_batch_attempt(make_bundle(tmp_path / "attempt"))
    (attempt / "smoke-a/app.jar").write_bytes(jar(jar(secret.encode())))
    before = sorted(tmp_path.iterdir())
    done = mariadb_lab.cli("archive", attempt, "--output", tmp_path / "new/out")
    if leak:
        assert done.returncode == 1
        assert "holds a secret in attempt/smoke-a/app.jar!app.properties!app" in done.stderr
        assert secret not in done.stdout + done.stderr
        assert sorted(tmp_path.iterdir()) == before
    else:
        assert done.returncode == 0
        assert read(tmp_path / "new/out/credential-scan.json") == {
            "files_and_nested_members_checked": 14,
            "actual_secret_matches": 0,
            "scope": "slot a/b passwords and 1 live lease token; no values included",
        }


async def test_a_borrowed_lease_counts_as_released_once_it_is(mariadb_lab, tmp_path):
    lab = mariadb_lab.lab()
    grant = await leases.acquire(lab, slot="a")
    bundle = make_bundle(tmp_path / "bundle", lease=LeaseUse(grant.lease, "borrowed", START_NS))
    archive(tmp_path / "held", bundle, lab=lab)
    await leases.release(lab, slot="a")
    archive(tmp_path / "released", bundle, lab=lab)
    held, released = (read(tmp_path / it / "final-cleanup.json") for it in ("held", "released"))
    assert held["a"] == {"lease_released": False, "source": UNSEEN, "state": UNSEEN}
    assert released["a"] == {"lease_released": True, "source": IDLE, "state": IDLE}
    assert released["observed_ns"] == store.read_note(lab.pool, grant.lease).ended.observed_ns


def test_refusals_leave_nothing(tmp_path):
    good, changed = make_bundle(tmp_path / "good"), make_bundle(tmp_path / "changed")
    (changed / "smoke-a/runner.log").write_text("other")
    running = make_bundle(tmp_path / "running", close=False)
    private = make_bundle(tmp_path / "private", files={"client.cnf": b"[client]"})
    before = sorted(tmp_path.rglob("*"))
    for output, bundle, kind, message in (
        (tmp_path / "out", changed, LabError, "has changed"),
        (tmp_path / "out", running, Refused, "has no manifest"),
        (tmp_path / "out", private, LabError, "client.cnf is private"),
        (good / "out", good, BadInput, "inside the bundle"),
        (changed, good, BadInput, "already exists"),
    ):
        with pytest.raises(kind, match=message):
            archive(output, bundle)
    assert sorted(tmp_path.rglob("*")) == before


def test_bundles_of_one_name_stay_apart(tmp_path):
    archive(tmp_path / "out", make_bundle(tmp_path / "x/run"), make_bundle(tmp_path / "y/run"))
    assert [it["group"] for it in read(tmp_path / "out/summary.json")["attempts"]] == [
        "run",
        "run+",
    ]


def test_a_batch_attempts_candidate_is_found_named_or_missed(tmp_path):
    attempt = as_batch_attempt(make_bundle(tmp_path / "x/attempt"))
    other = make_bundle(tmp_path / "other", sources={"other": ""}) / "candidate"
    assert "source.zip" in archive(tmp_path / "found", attempt).files
    moved = (tmp_path / "x/attempt-candidate").rename(tmp_path / "moved")
    assert "source.zip" in archive(tmp_path / "named", attempt, candidate=moved).files
    assert "--candidate" in archive(tmp_path / "missed", attempt).notes[0]
    with pytest.raises(BadInput, match="none of these bundles ran"):
        archive(tmp_path / "wrong", attempt, candidate=other)


def test_it_has_the_keys_that_the_lab_publishes(shared, tmp_path):
    batch, theirs = shared / "cases/batch-tools", shared / "cases/lab-published"
    archive(tmp_path / "out", batch / "capture-cold", batch / "attempt-quarantined")
    expected = read(theirs / "2026-10-26-capture-admission-release/summary.json")
    summary = read(tmp_path / "out/summary.json")
    assert list(summary)[: len(expected)] == list(expected)
    assert list(summary["cases"][0])[:2] == ["case", "group"]
    assert summary["cases"][0].keys() >= expected["cases"][0].keys()
    assert summary["source_sha256"] == read(batch / "candidate/candidate.json")["source_sha256"]
    assert summary["cleanup"]["a"] == {"lease_released": False, "source": IDLE, "state": IDLE}
    assert summary["cleanup"]["b"] == {"lease_released": False, "source": UNSEEN, "state": UNSEEN}
    scan = read(theirs / "2026-10-27-capture-admission/credential-scan.json")
    assert list(read(tmp_path / "out/credential-scan.json")) == list(scan)
