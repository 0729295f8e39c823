"""Holds the invariants against a round's journal and files. It imports nothing of labdeck's.

Times are spans in which something certainly held, so a slow machine hides faults at worst.
"""

import hashlib
import io
import json
import re
import zipfile
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import combinations
from math import inf
from pathlib import Path
from string import digits

import zstandard

from tests.faults.job import evidence_of
from tests.faults.unruly import FLOOD_LINES

_HEX = re.compile(rb"[0-9a-f]{48,}")
_SECRET_LENGTH = 48
# A worker's raw output, and the drafts of lease files. Only the pool's account can read them.
_PRIVATE = re.compile(r"labdeck/(runs/[^/]+/(raw|staging)/|\.lease-)")


def violations(stage):
    story = Story(stage)
    checks = (two_holders, handed_on_busy, wrong_writes, bad_resets, wrongly_free)
    checks += (left_prepared, false_passes, wrong_verdicts, bad_evidence, leaks, remains)
    found = (f"{check.__name__}: {it}" for check in checks for it in check(story))
    return list(dict.fromkeys(found))


def figures(stage):
    story = Story(stage)
    commands, faults = story.of["command"], story.of["fault"]
    manifests = [it["manifest"] for it in story.runs.values() if it["manifest"]]
    return {
        "operations": sum(it["operation"] for it in commands),
        "commands": dict(Counter(it["words"][0] for it in commands)),
        "exit codes": dict(Counter(it["code"] for it in commands)),
        "faults": len(faults),
        "faults by kind": dict(Counter(it["name"] for it in faults)),
        "leases granted": len(story.holds),
        "of which the batch tool's": len(story.of["batch acquired"]),
        "spans of use": len(story.uses),
        "writes watched": dict(Counter(it["way"] for it in story.writes)),
        "jobs": len(story.jobs),
        "jobs by kind": dict(Counter(case.rstrip(digits) for _, case in story.jobs)),
        "sweeps": dict(Counter(f"{it['copier']} {it['answer']['verdict']}" for it in story.sweeps)),
        "slots seen put back": dict(
            Counter(it["by"] for it in story.of["put back"] if it["found"])
        ),
        "verdicts": dict(Counter(it["verdict"] for it in manifests)),
        "endings": dict(Counter(it["outcome"]["ending"] for it in manifests)),
    }


class Story:
    def __init__(self, stage):
        self.stage = stage
        self.of = defaultdict(list)
        for event in stage.events():
            self.of[event["kind"]].append(event)
            if event["kind"] == "command":
                self.of[event["words"][0]].append(event)
        self.holds = {hold["lease"]: hold for hold in self._holds()}
        # A use that begins on a draining or expired lease races with its end, and proves nothing.
        self.uses = [
            use
            for use in self.of["use"]
            if (hold := self.holds[use["lease"]])["began"] <= use["began"] < hold["ended"]
        ]
        self.writes = self.of["write"] + [
            {**use, "began": at, "ended": at, "person": _person(self.holds[use["lease"]])}
            for use in self.uses
            for at in use.get("writes", ())
        ]
        self.sweeps = [it for it in self.of["run"] if "copier" in it and it["answer"]]
        self.jobs = {}
        for step in self.of["job"]:
            first = {**step, "began": step["ended"], "steps": set()}
            job = self.jobs.setdefault((step["run"], step["case"]), first)
            job["ended"] = max(job["ended"], step["ended"])
            job["steps"].add(step["step"])
        self.runs = {
            record.parent.name: _run(json.loads(record.read_text())["status"])
            for record in stage.runtime.glob("labdeck/runs/*/record.json")
        }

    def _holds(self):
        """From a grant until anything is begun that may end the lease."""
        threats = defaultdict(list)
        for command in (*self.of["release"], *self.of["takeover"], *self.of["renew"]):
            threats[_option(command, "--lease") or command.get("shortens")].append(command["began"])
        for release in self.of["batch releasing"]:
            threats[release["lease"]].append(release["ended"])
        jumps = [it for it in self.of["fault"] if it["name"] == "move_the_clock"]
        grants = [(it, it) for it in self.of["batch acquired"]]
        grants += [(it, it["answer"]) for it in self.of["acquire"] + self.of["takeover"]]
        for event, grant in grants:
            if grant:
                ends = threats[grant["lease"]]
                if _option(event, "--ttl"):
                    ends = [*ends, *(it["began"] for it in jumps if it["ended"] > event["began"])]
                span = {"began": event["ended"], "ended": min(ends, default=inf)}
                yield {"slot": grant["slot"], "lease": grant["lease"], "by": event, **span}

    def taken_over(self, moment, *, lease=None, owner=None):
        return any(
            it["began"] < moment and (_option(it, "--lease") == lease or it["taken_from"] == owner)
            for it in self.of["takeover"]
        )


def _run(status):
    bundle, manifest = Path(status["bundle"]), None
    with suppress(FileNotFoundError):
        manifest = json.loads((bundle / "manifest.json").read_text())
    return {
        "bundle": bundle,
        "manifest": manifest,
        "owner": status["owner"],
        "suite": status["suite"],
    }


def _person(hold):
    """Who asked for the lease, whatever labdeck calls them."""
    return hold["by"].get("owner")


def _option(event, name):
    words = event.get("words", ())
    return words[words.index(name) + 1] if name in words else None


def _overlap(one, other):
    last_start = max(one["began"], other["began"])
    return one["slot"] == other["slot"] and last_start < min(one["ended"], other["ended"])


def _covers(span, slot, began, ended):
    return span["slot"] == slot and span["began"] < began and ended < span["ended"]


def two_holders(story):
    holds = story.holds.values()
    for one, other in combinations(holds, 2):
        if _overlap(one, other):
            yield f"leases {one['lease']} and {other['lease']} both held slot {one['slot']}"
    for seen in story.of["lease on disk"]:
        for hold in holds:
            is_covered = _covers(hold, seen["slot"], seen["began"], seen["ended"])
            if is_covered and seen["lease"] != hold["lease"]:
                yield f"lease {hold['lease']} was gone while its holder relied on it"
    for step in story.of["job"]:
        was_taken = step["holder"] and story.taken_over(step["ended"], owner=step["owner"])
        if step["holder"] != step["owner"] and not was_taken:
            yield f"{step['case']} of run {step['run']} lived under {step['holder']}'s lease"
    for one, other in combinations(story.jobs.values(), 2):
        if _overlap(one, other):
            yield f"{one['case']} of {one['run']} and {other['case']} of {other['run']} overlapped"


def handed_on_busy(story):
    acquired = [
        hold
        for hold in story.holds.values()
        if hold["by"].get("words", [None])[0] == "acquire" and hold["began"] < hold["ended"]
    ]
    for use in story.uses:
        what = f"slot {use['slot']}, with a {use['way']} of lease {use['lease']},"
        for hold in acquired:
            if _covers(use, hold["slot"], hold["began"], hold["began"]):
                yield f"{what} was granted as {hold['lease']}"
        for job in story.jobs.values():
            if _covers(use, job["slot"], job["began"], job["began"]):
                yield f"{what} got job {job['case']} of run {job['run']}"
        if use["lease_at_end"] != use["lease"] and not _may_have_ended(story, use):
            yield f"{what} lost that lease"
    for outage in story.of["outage"]:
        for hold in acquired:
            if _covers(outage, hold["slot"], hold["by"]["began"], hold["began"]):
                yield f"slot {hold['slot']} was granted while a server was {outage['state']}"


def left_prepared(story):
    """A job's XA was there from when the job left it until its keeper first found it."""
    found = {it["name"]: it["began"] for it in reversed(story.of["XA found"])}
    grants = [it["answer"] | it for it in story.of["acquire"] if it["answer"]]
    for left in story.of["XA left"]:
        span = {"slot": left["slot"], "began": left["ended"], "ended": found.get(left["name"], 0)}
        for it in (*grants, *story.jobs.values()):
            if _covers(span, it["slot"], it["began"], it["ended"]):
                yield f"slot {it['slot']} was handed on with a job's prepared XA {left['name']}"


def _may_have_ended(story, use):
    """By a takeover or a batch tool, which make no promise; or with its XA's server down."""
    restarts = [*story.of["outage"], *story.of["restart"]]
    return (
        story.taken_over(use["ended"], lease=use["lease"])
        or any(
            it["lease"] == use["lease"] and it["ended"] < use["ended"]
            for it in story.of["batch releasing"]
        )
        or (use["way"] == "prepared XA" and any(_overlap(use, it) for it in restarts))
    )


def wrong_writes(story):
    """A takeover brings the slot as it is, and one batch tool promises nothing to the next."""
    holds = [it for it in story.holds.values() if "taken_from" not in it["by"]]
    for write in story.writes:
        for hold in holds:
            is_covered = _covers(hold, write["slot"], write["began"], write["ended"])
            if is_covered and _person(hold) != write["person"]:
                yield (
                    f"{write['person']}'s {write['way']} wrote to slot {write['slot']} "
                    f"under {_person(hold) or 'a batch tool'}'s lease {hold['lease']}"
                )
        for job in story.jobs.values():  # A run's own lease is known only by its jobs.
            is_covered = _covers(job, write["slot"], write["began"], write["ended"])
            if is_covered and job["owner"] != write["person"]:
                yield (
                    f"{write['person']}'s {write['way']} wrote to slot {write['slot']} "
                    f"during {job['owner']}'s run {job['run']}"
                )


def bad_resets(story):
    """A holder wrote a row, and looked for it after resets, and again after undoing them."""
    for row in story.of["row"]:
        if _covers(story.holds[row["lease"]], row["slot"], row["began"], row["ended"]):
            after_reset, after_undo = [*row["found"], None][:2]
            if after_reset:
                yield f"a reset under lease {row['lease']} left its holder's row"
            if after_undo == []:
                yield f"undoing a reset under lease {row['lease']} did not bring back its row"
    for seen in story.of["put back"]:
        was_held = _covers(story.holds[seen["lease"]], seen["slot"], seen["began"], seen["ended"])
        if was_held and seen["found"] not in (None, seen["saved"]):
            yield f"{seen['by']} under lease {seen['lease']} did not put back what was saved"


def wrongly_free(story):
    taken = [*story.holds.values(), *story.uses, *story.of["outage"], *story.jobs.values()]
    for status in story.of["status"]:
        for slot in (status["answer"] or {}).get("slots", ()):
            span = (slot["id"], status["began"], status["ended"])
            if slot["state"] == "free" and any(_covers(it, *span) for it in taken):
                yield f"slot {slot['id']} was shown as free at {status['began']:.1f}"


def false_passes(story):
    answers = [it["answer"] for it in story.of["run"] + story.of["stop"] if it["answer"]]
    passed = {it["run"] for it in answers if it["verdict"] == "pass"}
    passed |= {name for name, it in story.runs.items() if _verdict(it) == "pass"}
    for name in sorted(passed):
        run = story.runs[name]
        if _verdict(run) != "pass":
            yield f"run {name} was said to pass, and its bundle says {_verdict(run)}"
        if run["manifest"] and run["suite"] == "faults":
            continue
        person = next(
            (it["owner"] for it in story.jobs.values() if it["run"] == name), run["owner"]
        )
        for planned in json.loads((story.stage.folder / f"{person}.jobs.json").read_text()):
            job = story.jobs.get((name, planned["case_id"]))
            if not job or "succeeded" not in job["steps"]:
                yield f"run {name} passed, but {planned['case_id']} did not"


def wrong_verdicts(story):
    for sweep in story.sweeps:
        if sweep["copier"] != "sound" and sweep["answer"]["verdict"] == "pass":
            yield f"sweep {sweep['answer']['run']} passed a wrong copier"
    verdicts = {str(run["bundle"]): _verdict(run) for run in story.runs.values()}
    for verify in story.of["verify"]:
        bundle, answer = verify["words"][1], verify["answer"]
        if answer and answer["verdict"] != verdicts[bundle]:
            yield f"`verify` says {answer['verdict']} of {bundle}, closed as {verdicts[bundle]}"


def _verdict(run):
    return run["manifest"] and run["manifest"]["verdict"]


def bad_evidence(story):
    known = {run["bundle"] for run in story.runs.values()}
    known.add(story.stage.lab / "output" / "candidates")
    for folder in story.stage.lab.glob("output/*"):
        if folder not in known and any(folder.iterdir()):
            yield f"{folder.name} belongs to no run, so nothing can close it"
    for name, run in story.runs.items():
        yield from (f"run {name}: {flaw}" for flaw in flaws_of(run["bundle"]))
    for (name, case), job in story.jobs.items():
        if "wrote" in job["steps"] and "vanishing" not in job["steps"]:
            folder = story.runs[name]["bundle"] / f"{case}-{job['slot']}"
            log = f"{case} [REDACTED]\n"
            if case.startswith("flood") and _verdict(story.runs[name]) == "pass":
                log += "".join(f"flood {number} [REDACTED]\n" for number in range(FLOOD_LINES))
            for file, expected in (
                (folder / "evidence.txt", evidence_of(name, case, "[REDACTED]")),
                (folder / "runner.log", log),
            ):
                if not (file.exists() and file.read_bytes().startswith(expected.encode())):
                    yield f"run {name}: {file.name} of {case} is lost or torn"


def flaws_of(bundle):
    """How a bundle differs from its manifest."""
    if not (bundle / "manifest.json").exists():
        return ["it has no manifest"]
    listed = json.loads((bundle / "manifest.json").read_text())["files"]
    present = {
        path.relative_to(bundle).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in bundle.rglob("*")
        if path.is_file() and path != bundle / "manifest.json"
    }
    differing = {name for name, _ in listed.items() ^ present.items()}
    return [
        *(f"{name} is not as the manifest says" for name in sorted(differing)),
        *(f"{path.name} is a draft" for path in bundle.rglob(".*")),
        *(["it has no run.json"] if "run.json" not in present else []),
    ]


def leaks(story):
    stage = story.stage
    secrets = {secret.encode() for secret in stage.secrets()}
    assert {len(secret) for secret in secrets} == {_SECRET_LENGTH}
    folders = (stage.lab / "output", stage.folder / "watched", stage.runtime / "labdeck")
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    # The journal holds every command's output, and samples of every process's arguments.
    for path in (stage.journal, *stage.folder.glob("*.rec"), *files):
        if _PRIVATE.search(path.as_posix()):
            if (stage.runtime / "labdeck").stat().st_mode & 0o077:
                yield f"other accounts can reach {path}"
        elif any(
            run[start : start + _SECRET_LENGTH] in secrets
            for run in _HEX.findall(_unpacked(path))
            for start in range(len(run) - _SECRET_LENGTH + 1)
        ):
            yield f"{path} holds a secret"


def _unpacked(path):
    data = path.read_bytes()
    if path.suffix == ".rec":
        unpacker = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)
        return unpacker.decompress(data)
    if path.suffix == ".zip":
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return b"\n".join(map(archive.read, archive.namelist()))
    return data


def remains(story):
    """Processes that outlive their run, slots that stay stuck, and crashes of labdeck itself."""
    ending = story.of["left behind"][-1]
    yield from (f"a process is left: {words}" for words in ending["processes"])
    yield from (it["what"] for it in story.of["stuck"])
    for stop in (it for it in story.of["stop"] if it["answer"]):
        for (run, case), job in story.jobs.items():
            if run == stop["answer"]["run"] and job["ended"] > stop["ended"]:
                yield f"{case} of run {run} outlived `stop`"
    said = {" ".join(it["words"]): it["said"] for it in story.of["command"] if _crashed(it["said"])}
    for path in (
        *story.stage.folder.glob("watched/*"),
        *story.stage.lab.glob("output/*/manifest.json"),
    ):
        said[path] = path.read_text()
    yield from (f"labdeck crashed in {where}" for where, text in said.items() if _crashed(text))


def _crashed(text):
    return "Traceback (most recent call last)" in text or "a fault in labdeck" in text
