"""The verdict on a folder of the batch test runner: its receipt, and its looks at the slot."""

from pathlib import Path

from console.base.documents import read_json
from console.batch.bundles import BEFORE_NAME, RECEIPT_NAME, RELEASE_NAME
from console.evidence.contents import inside
from console.evidence.run_facts import read_if_sound
from console.evidence.verdict import CaseVerdict, Judgement
from probes.records import Record


class _Receipt(Record):
    suites: tuple[str, ...] = ()
    exit_code: int | None = None
    after_idle: bool | None = None


class _Look(Record):
    idle: bool


def judge_receipt(folder: Path) -> Judgement:
    receipt = read_json(inside(folder, RECEIPT_NAME), _Receipt)
    name = ", ".join(receipt.suites) or "tests"
    if receipt.exit_code is None:
        case = CaseVerdict(name, "evidence_incomplete", (f"{RECEIPT_NAME} has no exit code",))
    elif receipt.exit_code:
        case = CaseVerdict(name, "fail", (f"it exited with code {receipt.exit_code}",))
    else:
        case = CaseVerdict(name, "pass")
    before = read_if_sound(folder, BEFORE_NAME, _Look)
    after = read_if_sound(folder, RELEASE_NAME, list[_Look])
    gaps = []
    if not (before and before.idle):
        gaps.append(f"{BEFORE_NAME} does not show the slot idle before the tests")
    if not (receipt.after_idle and after and after[-1].idle):
        gaps.append(f"{RECEIPT_NAME} and {RELEASE_NAME} do not both show the slot idle afterwards")
    return Judgement((case,), gaps=tuple(gaps))
