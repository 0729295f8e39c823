"""What a run found on its slots and what it left there, as its bundle keeps that."""

import re
from pathlib import Path
from typing import Literal

from console.evidence.contents import Contents
from console.evidence.results import Change
from console.evidence.run_facts import read_if_sound
from console.lab.leases.drift import Drift
from console.lab.slots.fingerprint import Fingerprint, SlotChange, changes_between
from probes.records import Record

Moment = Literal["start", "end"]
_START = re.compile(r"fingerprint-(\w+)-start\.json")


class SavedFingerprint(Record):
    version: Literal[1]
    fingerprint: Fingerprint
    drift: Drift
    reset_to: str | None = None
    """The checkpoint that `--fresh` had just gone back to."""


class SlotStory(Record):
    slot: str
    start: SavedFingerprint
    left: tuple[SlotChange, ...] | None
    """What the run changed. None if the slot was not read at its end."""
    gaps_at_end: tuple[str, ...]


def file_name(slot: str, moment: Moment) -> str:
    return f"fingerprint-{slot}-{moment}.json"


def read_saved(bundle: Path, slot: str, moment: Moment) -> SavedFingerprint | None:
    return read_if_sound(bundle, file_name(slot, moment), SavedFingerprint)


def slot_stories(contents: Contents) -> list[SlotStory]:
    stories = []
    for slot in (found[1] for name in contents.sizes if (found := _START.fullmatch(name))):
        start = read_saved(contents.folder, slot, "start")
        end = read_saved(contents.folder, slot, "end")
        if start and end:
            left = tuple(changes_between(start.fingerprint, end.fingerprint))
            stories.append(SlotStory(slot, start, left, tuple(end.fingerprint.gaps())))
        elif start:
            stories.append(SlotStory(slot, start, None, ()))
    return stories


def differences_at_start(before: Contents, after: Contents) -> list[Change]:
    """How the slots of two runs differed as they began. What was not read is never the same."""
    olds, news = ({it.slot: it.start for it in slot_stories(side)} for side in (before, after))
    if not (olds and news):
        sides = ("taken" if it else "not taken" for it in (olds, news))
        return [Change("fingerprints", *sides)] if olds or news else []
    # A slot that only one run had is set beside one that the other did have.
    pairs = [(it, it) for it in olds if it in news]
    only_old, only_new = sorted(olds.keys() - news), sorted(news.keys() - olds)
    pairs += zip(only_old, only_new, strict=False)
    pairs += [(it, min(news)) for it in only_old[len(only_new) :]]
    pairs += [(min(olds), it) for it in only_new[len(only_old) :]]
    found = []
    for was, now in pairs:
        old, new, where = olds[was], news[now], was if was == now else f"{was}→{now}"
        if old.reset_to != new.reset_to:
            found.append(Change(f"{where} reset to", old.reset_to, new.reset_to))
        if any(gaps := ["; ".join(it.fingerprint.gaps()) or None for it in (old, new)]):
            found.append(Change(f"{where} not read", *gaps))
        changes = changes_between(old.fingerprint, new.fingerprint)
        found += [Change(f"{where}/{it.subject}", *it.sides()) for it in changes]
    return found
