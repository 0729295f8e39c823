import gzip
import os

import pytest

from console.base.errors import BadInput
from console.base.files import sibling_of
from console.base.hashing import sha256_file
from console.base.redaction import SECRETS
from console.evidence.bundle import Outcome, close_bundle, conclude, publish_case
from console.evidence.verdict import CaseVerdict, Judgement
from tests.support.bundles import read

FAILED = Judgement((CaseVerdict("job", "fail", ("it broke",)),))
PASSED = Judgement((CaseVerdict("job", "pass"),))


def outcome(ending="finished", gaps=()):
    return Outcome(ending, 1, (), {}, gaps, ())


@pytest.fixture
def staging(tmp_path):
    (tmp_path / "staging").mkdir()
    return tmp_path / "staging"


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def publish(staging):
    case = staging.with_name("case")
    return case, publish_case(case, staging, {}, lambda digests: {"result.json": dict(digests)})


def test_text_is_redacted_before_it_is_hashed(staging, secret):
    (staging / "out.txt").write_bytes(b"caf\xe9 " + secret + b"\r\n")
    (staging / f"{secret.decode()}.txt").touch()
    case, findings = publish(staging)
    assert findings == []
    assert (case / "out.txt").read_bytes() == b"caf\xe9 [REDACTED]\r\n"
    names = ("out.txt", "[REDACTED].txt")
    assert read(case / "result.json") == {name: sha256_file(case / name) for name in names}


def test_what_cannot_be_redacted_is_withheld_with_a_finding(staging, secret):
    (staging / "dump.gz").write_bytes(gzip.compress(secret * 9))
    (staging / "heap").write_bytes(b"\0" + secret)
    (staging / "link").symlink_to(staging / "clean")
    os.mkfifo(staging / "pipe")
    (staging / "clean").write_bytes(b"\0\1")
    case, findings = publish(staging)
    assert names_in(case) == ["clean", "result.json"]
    assert [finding.split()[0] for finding in findings] == [
        f"case/{name}" for name in ("dump.gz", "heap", "link", "pipe")
    ]


def test_a_stray_nul_does_not_cost_a_log(staging, secret):
    logs = {name: staging.with_name(name) for name in ("printed.log", "packed.log")}
    logs["printed.log"].write_bytes(b"a\0b " + secret)
    logs["packed.log"].write_bytes(gzip.compress(secret * 9))
    case = staging.with_name("case")
    findings = publish_case(case, staging, logs, lambda _: {})
    assert findings == ["case/packed.log was withheld: it holds a secret"]
    assert (case / "printed.log").read_bytes() == b"a\0b [REDACTED]"


def test_a_workers_own_result_is_kept_beside_the_suites(staging):
    (staging / "result.json").write_text("first")
    (staging / "worker-result.json").write_text("second")
    case, _ = publish(staging)
    assert {(case / name).read_text() for name in read(case / "result.json")} == {"first", "second"}


def test_an_awkward_name_or_a_closed_folder_costs_only_itself(staging, monkeypatch):
    (staging / "Result.JSON").write_text("the same file as the suite's, on a Mac")
    SECRETS.add("q7#x9!k2")
    (staging / ("q7#x9!k2" * 30)).touch()
    (staging / "closed").mkdir()
    access = os.access  # No mode keeps root out.
    monkeypatch.setattr(
        os, "access", lambda path, mode: path.name != "closed" and access(path, mode)
    )
    case, findings = publish(staging)
    assert names_in(case) == ["result.json", "worker-Result.JSON"]
    assert [it.rpartition(": ")[2] for it in findings] == [
        "it cannot be read",
        "File name too long",
    ]


def test_a_case_is_published_once(staging):
    (staging / "out").write_text("first")
    case, _ = publish(staging)
    (staging / "out").write_text("second")
    with pytest.raises(OSError, match=r"not empty|exists"):
        publish(staging)
    assert (case / "out").read_text() == "first"
    assert names_in(case.parent) == ["case", "staging"]


def test_closing_drops_drafts_and_redacts_the_outcome(tmp_path, secret):
    (tmp_path / "kept").touch()
    sibling_of(tmp_path / "case").mkdir()
    close_bundle(tmp_path, lambda _: PASSED, outcome(gaps=(f"lost {secret.decode()}",)))
    manifest = read(tmp_path / "manifest.json")
    assert names_in(tmp_path) == ["kept", "manifest.json"]
    assert list(manifest["files"]) == ["kept"]
    assert manifest["findings"] == ["lost [REDACTED]"]
    assert secret not in (tmp_path / "manifest.json").read_bytes()


@pytest.mark.parametrize(
    ("judged", "ended", "verdict"),
    [
        (PASSED, outcome(), "pass"),
        (PASSED, outcome(gaps=("not seen idle",)), "evidence_incomplete"),
        (FAILED, outcome("stopped", ("stopped",)), "fail"),
        (FAILED, outcome("crashed", ("killed",)), "evidence_incomplete"),
        (Judgement(()), outcome(), "evidence_incomplete"),
    ],
)
def test_the_ending_joins_the_judgement(tmp_path, judged, ended, verdict):
    assert conclude(tmp_path, lambda _: judged, ended).verdict == verdict


def test_a_file_that_the_judge_cannot_read_is_a_gap(tmp_path):
    def judge(folder):
        raise BadInput(f"{folder / 'plan.json'}: empty")

    assert conclude(tmp_path, judge, outcome()).gaps == ("plan.json: empty",)
