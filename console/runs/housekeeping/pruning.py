"""Removing what ended runs left. It goes by labdeck's own records, so it finds nothing else."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from console.base.drafts import discard
from console.base.errors import BadInput, LabError
from console.base.files import remove_tree
from console.base.locks import locked
from console.base.text import counted, format_bytes
from console.batch.bundles import HEADER_NAME
from console.evidence.bundle import MANIFEST_NAME, Header, Manifest
from console.evidence.contents import contents_of, subfolders
from console.evidence.run_facts import read_if_sound
from console.lab import history
from console.lab.actions.registry import action, query
from console.lab.candidates.automatic import automatic_folder
from console.lab.candidates.candidate import CANDIDATE_FILE, load_candidate
from console.lab.context import Lab
from console.lab.leases.queue import waiters
from console.runs.housekeeping.disk import size_of
from console.runs.journal import read_record
from console.runs.records import RunRecord
from console.runs.summary import LENT_NAME, RECORD_NAME, open_marker, run_folder, run_ids
from probes.records import Record

# A run freezes its candidate before it has a record that names it.
_FRESH_CANDIDATE_SECONDS = 600

Kind = Literal["private files", "bundle", "record", "candidate"]
_NOUNS: dict[Kind, str] = {
    "private files": "the private files of {}",
    "bundle": "the bundles of {}",
    "record": "the records of {} with no bundle",
}


class Item(Record):
    kind: Kind
    """A `bundle` takes its run's `record` along. `private files` are all in `path` but that."""
    path: Path
    bytes: int
    run: str | None = None


class Pruning(Record):
    items: tuple[Item, ...]
    bytes: int
    kept: tuple[str, ...]
    """What might have been expected to go, and why it stays."""
    removed: bool

    @property
    def summary(self) -> str:
        counts = Counter(item.kind for item in self.items)
        parts = [
            it.format(counted(counts[kind], "run")) for kind, it in _NOUNS.items() if counts[kind]
        ]
        parts += [counted(counts["candidate"], "automatic candidate")] * bool(counts["candidate"])
        return f"{', '.join(parts)}: {format_bytes(self.bytes)}" if parts else "nothing"


@query
async def plan_pruning(
    lab: Lab, *, older_than: float | None = None, bundles: bool = False, everyones: bool = False
) -> Pruning:
    if bundles and older_than is None:
        raise BadInput("bundles are evidence, so say how old they must be, with --older-than")
    planner = _Planner(lab, older_than, bundles=bundles, everyones=everyones)
    items = (*planner.runs(), *planner.candidates())
    return Pruning(items, sum(it.bytes for it in items), tuple(planner.kept), removed=False)


@action
async def prune(
    lab: Lab,
    *,
    older_than: float | None = None,
    bundles: bool = False,
    everyones: bool = False,
    only: tuple[Item, ...] | None = None,
) -> Pruning:
    """`only` keeps it to what the operator was shown."""
    planned = await plan_pruning(lab, older_than=older_than, bundles=bundles, everyones=everyones)
    shown = None if only is None else {(it.kind, it.path) for it in only}
    chosen = [it for it in planned.items if shown is None or (it.kind, it.path) in shown]
    began_ns, done = time.time_ns(), []
    for number, item in enumerate(chosen):
        lab.progress(f"removing {item.path.name}", number, len(chosen))
        done += [item] if _remove(lab, item, began_ns) else []
    pruning = Pruning(tuple(done), sum(it.bytes for it in done), planned.kept, removed=True)
    if done:
        history.record(lab, "pruned", pruning.summary)
    return pruning


def _remove(lab: Lab, item: Item, began_ns: int) -> bool:
    if item.kind == "private files":
        for path in _private_files(item.path):
            remove_tree(path)
    elif item.kind == "candidate":
        with locked(item.path.parent / ".lock"):
            if _last_used_ns(item.path) > began_ns:
                return False
            discard(item.path)
    else:
        if item.kind == "bundle":
            discard(item.path)
        assert item.run is not None
        remove_tree(run_folder(lab.pool, item.run))
    return True


def _private_files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.name != RECORD_NAME]


def _last_used_ns(candidate: Path) -> int:
    with suppress(OSError):
        return (candidate / CANDIDATE_FILE).stat().st_mtime_ns
    return 0


class _Planner:
    def __init__(
        self, lab: Lab, older_than: float | None, *, bundles: bool, everyones: bool
    ) -> None:
        self._lab, self._older_than = lab, older_than
        self._bundles, self._everyones = bundles, everyones
        self._now_ns = time.time_ns()
        self._named: set[Path] = set()
        self._all_are_known = True
        self.kept: list[str] = []

    def runs(self) -> Iterator[Item]:
        pool, before_ns = self._lab.pool, self._now_ns - (self._older_than or 0) * 1e9
        for run in reversed(run_ids(pool)):
            if (record := self._record(run)) is None:
                continue
            status, item = record.status, None
            is_over = status.state == "ended" and not open_marker(pool, run).exists()
            if is_over and (status.finished_ns or 0) <= before_ns:
                item = self._of_ended_run(record)
            if item is None or item.kind == "private files":
                named = filter(None, (record.candidate, record.plan.candidate))
                self._named |= {folder for it in named for folder in (it, it.parent)}
            if item:
                yield item

    def _record(self, run: str) -> RunRecord | None:
        try:
            return read_record(run_folder(self._lab.pool, run))
        except (LabError, OSError) as error:
            self._all_are_known = False
            self.kept.append(f"run {run}, and any candidate that it may name: {error}")
            return None

    def _of_ended_run(self, record: RunRecord) -> Item | None:
        run, bundle = record.status.id, Path(record.status.bundle)
        folder = run_folder(self._lab.pool, run)
        if lent := sorted((folder / LENT_NAME).glob("*")):
            self.kept += (f"{it}: that slot's data, which the run did not put back" for it in lent)
            return None
        if not bundle.exists() and self._is_in_output(bundle) and bundle.parent.is_dir():
            return Item("record", folder, size_of(folder).bytes, run)
        if self._bundles:
            if not (reason := self._reason_to_keep(record, bundle)):
                return Item("bundle", bundle, size_of(bundle).bytes + size_of(folder).bytes, run)
            self.kept.append(f"{bundle}: {reason}")
        if private := _private_files(folder):
            return Item("private files", folder, sum(size_of(it).bytes for it in private), run)
        return None

    def _is_in_output(self, bundle: Path) -> bool:
        return bundle.resolve().is_relative_to(self._lab.output_root.resolve())

    def _reason_to_keep(self, record: RunRecord, bundle: Path) -> str | None:
        status = record.status
        if not self._is_in_output(bundle) or bundle.is_symlink():
            return "it is outside the lab's output folder"
        if status.owner != self._lab.owner and not self._everyones:
            return f"it is {status.owner}'s, which only --everyones takes"
        header = read_if_sound(bundle, HEADER_NAME, Header)
        manifest = read_if_sound(bundle, MANIFEST_NAME, Manifest)
        if not (header and manifest and header.run == status.id):
            return f"it is no longer the bundle of run {status.id}"
        with suppress(BadInput):
            contents = contents_of(bundle)
            if {*contents.sizes, *contents.special} <= {*manifest.files, MANIFEST_NAME}:
                return None
        return "it holds files that its run did not write"

    def candidates(self) -> Iterator[Item]:
        """Call it after `runs`, which finds those that stay named."""
        parent = automatic_folder(self._lab).resolve()
        if not (self._all_are_known and parent.is_dir()):
            return
        age = _FRESH_CANDIDATE_SECONDS if self._older_than is None else self._older_than
        queued = (it.since_ns - _FRESH_CANDIDATE_SECONDS * 1e9 for it in waiters(self._lab.pool))
        before_ns = min([self._now_ns - age * 1e9, *queued])
        for folder in subfolders(parent):
            if folder not in self._named and _last_used_ns(folder) <= before_ns:
                with suppress(BadInput):
                    if load_candidate(folder).recorded.automatic:
                        yield Item("candidate", folder, size_of(folder).bytes)
