"""Each of the checker's rules can fail. The journals here are made up, so that each one does."""

import hashlib
import json

import pytest
import zstandard

from tests.faults.checker import violations
from tests.faults.job import evidence_of
from tests.faults.journal import Stage

PASSWORD, TOKEN = "ab" * 24, "cd" * 24


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def command(stage, words, began, answer=None, said="", owner="ann", **more):
    facts = {"owner": owner, "began": began, "ended": began + 1, "answer": answer, "said": said}
    stage.note("command", words=words.split(), **facts, **more)


def job_step(stage, step, at, holder="ann", case="one"):
    where = {"run": "r", "slot": "a", "owner": "ann"}
    stage.note("job", step=step, ended=at, holder=holder, case=case, **where)


def grant(stage, began):
    command(stage, "acquire", began, {"slot": "a", "lease": "second"}, owner="bo")


def use(stage, lease_at_end="first", way="session", writes=()):
    facts = {"slot": "a", "way": way, "lease": "first", "lease_at_end": lease_at_end}
    stage.note("use", began=15, ended=30, writes=writes, **facts)


def written(stage, person, at):
    stage.note("write", began=at, ended=at + 1, slot="a", way="job", person=person)


def row(stage, found):
    stage.note("row", began=8, ended=12, slot="a", lease="first", found=found)


def put_back(stage, found):
    facts = {"by": "a sweep", "found": found, "saved": [["row"]]}
    stage.note("put back", began=8, ended=12, slot="a", lease="first", **facts)


def left_prepared(stage, until):
    stage.note("XA left", ended=7, slot="a", name="left")
    stage.note("XA found", began=until, name="left")


def verify(stage, verdict):
    command(stage, f"verify {in_bundle(stage, '')}", 40, {"verdict": verdict})


def in_bundle(stage, name):
    return stage.lab / "output" / "r" / name


@pytest.fixture
def stage(tmp_path):
    """Ann holds slot a from 1 to 20, and her run passes on it."""
    runtime, credentials = tmp_path / "lab" / "runtime", tmp_path / "credentials.json"
    slots = [{"id": "a", "credentials_ref": str(credentials)}]
    write(tmp_path / "lab" / "pool.json", {"runtime_root": str(runtime), "slots": slots})
    write(credentials, {"password": PASSWORD})
    write(tmp_path / "tokens", TOKEN)
    write(tmp_path / "ann.jobs.json", [{"case_id": "one"}])
    stage = Stage(tmp_path)
    status = {"bundle": str(in_bundle(stage, "")), "owner": "ann", "suite": "command"}
    write(runtime / "labdeck" / "runs" / "r" / "record.json", {"status": status})
    files = {
        "run.json": "{}",
        "one-a/evidence.txt": evidence_of("r", "one", "[REDACTED]"),
        "one-a/runner.log": "one [REDACTED]\n",
    }
    for name, text in files.items():
        write(in_bundle(stage, name), text)
    digests = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in files.items()}
    write(in_bundle(stage, "manifest.json"), {"verdict": "pass", "files": digests})
    command(stage, "acquire", 0, {"slot": "a", "lease": "first"})
    for at, step in enumerate(("began", "wrote", "succeeded"), 5):
        job_step(stage, step, at)
    command(stage, "release a --lease first", 20)
    stage.note("left behind", processes=[])
    return stage


PASSED = {"run": "r", "verdict": "pass"}
FREE = {"slots": [{"id": "a", "state": "free"}]}
WRONGS = {
    "both held slot a": lambda it: grant(it, 10),
    "was gone while": lambda it: it.note("lease on disk", began=3, ended=4, slot="a", lease=None),
    "lived under None's lease": lambda it: job_step(it, "alive", 6, holder=None),
    "overlapped": lambda it: [job_step(it, "alive", at, case="two") for at in (6, 8)],
    "was granted as second": lambda it: (use(it), grant(it, 25)),
    "got job two": lambda it: (use(it), job_step(it, "began", 25, case="two")),
    "lost that lease": lambda it: use(it, lease_at_end=None),
    "while a server was hung": lambda it: (
        it.note("outage", began=24, ended=30, slot="a", state="hung"),
        grant(it, 25),
    ),
    "bo's job wrote to slot a under ann's lease first": lambda it: written(it, "bo", 10),
    "ann's event wrote to slot a under bo's lease second": lambda it: (
        use(it, way="event", writes=[16, 28]),
        grant(it, 25),
    ),
    "bo's job wrote to slot a during ann's run r": lambda it: written(it, "bo", 5.5),
    "left its holder's row": lambda it: row(it, [[[1]]]),
    "did not bring back its row": lambda it: row(it, [[], []]),
    "did not put back what was saved": lambda it: put_back(it, [["row"], ["sink"]]),
    "with a job's prepared XA": lambda it: (left_prepared(it, until=30), grant(it, 25)),
    "passed a wrong copier": lambda it: command(it, "run faults", 40, PASSED, copier="wrong"),
    "`verify` says fail": lambda it: verify(it, "fail"),
    "shown as free": lambda it: command(it, "status", 10, FREE),
    "passed, but two did not": lambda it: write(it.folder / "ann.jobs.json", [{"case_id": "two"}]),
    "it has no manifest": lambda it: in_bundle(it, "manifest.json").unlink(),
    "run.json is not as the manifest says": lambda it: write(in_bundle(it, "run.json"), "{"),
    "runner.log of one is lost": lambda it: in_bundle(it, "one-a/runner.log").unlink(),
    "belongs to no run": lambda it: write(it.lab / "output" / "other" / "run.json", "{}"),
    "journal.jsonl holds a secret": lambda it: command(it, "status", 40, said=f"0{TOKEN}"),
    "watch.rec holds a secret": lambda it: (it.folder / "watch.rec").write_bytes(
        zstandard.compress(PASSWORD.encode() * 99)
    ),
    "outlived `stop`": lambda it: command(it, "stop r", 5, {"run": "r", "verdict": "pass"}),
    "a process is left": lambda it: it.note("left behind", processes=[["sleep"]]),
    "labdeck crashed": lambda it: command(it, "status", 40, said="a fault in labdeck: KeyError"),
}


def test_a_sound_story_passes(stage):
    use(stage, writes=[16, 28])
    written(stage, "ann", 10)
    row(stage, [[], [[1]]])
    put_back(stage, [["row"]])
    left_prepared(stage, until=30)
    verify(stage, "pass")
    command(stage, "run faults", 40, PASSED, copier="sound")
    grant(stage, 35)
    assert violations(stage) == []


@pytest.mark.parametrize("finding", WRONGS)
def test_each_wrong_is_found(stage, finding):
    WRONGS[finding](stage)
    assert any(finding in found for found in violations(stage))
