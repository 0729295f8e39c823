"""Any order of leases, writes, saves and resets: what must stay is kept, and kept once.

The files, leases and rules are real. A datadir is one small file, so that no server need restart.
"""

import asyncio
import shutil
import tempfile
from itertools import count
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from console.lab.context import Lab
from console.lab.layout import write_pool
from console.lab.leases import drift, store
from console.lab.pool import ROLES
from console.lab.servers import cold_copies, resetting
from console.lab.servers.data_marks import WarmMark
from console.lab.slots.checkpoints import Checkpoints
from console.lab.slots.fingerprint import Fingerprint
from console.lab.slots.idle import ServerCheck
from probes.mysql.fingerprint import ServerFingerprint

STEPS = ("write", "write", "reset", "reset", "fresh", "undo", "restore", "save", "next lease")


class Slot:
    def __init__(self, folder, patch):
        write_pool(folder / "pool.json", [20001, 20002])
        self.lab = Lab(folder / "pool.json", owner="tester")
        self.slot = self.lab.pool.slot("a")
        self.store = Checkpoints(self.lab.pool, self.slot)
        self.serials, self.writes, self.lease = count(), 0, None
        for role in ROLES:
            self.slot.instance(role).datadir.mkdir(parents=True)
        self.write()

        async def restart(*_, **__):
            self.writes += 1

        async def fingerprint(_):
            server = ServerFingerprint({"table": {"t": ()}})
            return Fingerprint(1, 0, dict.fromkeys(ROLES, server), {}, str(self.writes))

        def answering(answer):
            return lambda *_: asyncio.sleep(0, answer())

        for module in (cold_copies, resetting):
            check = (None, ServerCheck("source", "idle"))
            patch.setattr(module, "known_server", answering(lambda check=check: check))
            patch.setattr(module, "start_checked", answering(lambda: None))
        patch.setattr(cold_copies, "stop_process", restart)
        patch.setattr(cold_copies, "read_warm_states", answering(dict))
        patch.setattr(resetting, "server_process", lambda _: True)
        patch.setattr(resetting, "warm_mark", answering(lambda: WarmMark(self.rows(), {})))
        patch.setattr(drift, "take_fingerprint", fingerprint)
        patch.setattr("os.fsync", lambda _: None)

    def rows(self):
        return (self.slot.source.datadir / "rows").read_text()

    def write(self):
        self.writes += 1
        (self.slot.source.datadir / "rows").write_text(f"rows {next(self.serials)}")

    def kept(self, *kinds):
        listed = (it for it in self.store.listed() if not kinds or it.kind in kinds)
        return [(self.store.folder / it.name / "source" / "rows").read_text() for it in listed]

    async def next_lease(self):
        shutil.rmtree(self.lab.pool.leases_folder / "a", ignore_errors=True)
        self.lease = store.create(self.lab.pool, "a", "tester", store.LeaseNote(1))
        await drift.note_start(self.lab.pool, self.lease)

    async def run_a_job(self):
        start, _ = await drift.note_now(self.lab.pool, self.lease)
        self.write()
        end, _ = await drift.note_now(self.lab.pool, self.lease)
        resetting.note_end_of_run(self.lab, self.slot, start, end)


async def play(slot, steps):
    await slot.next_lease()
    await resetting.save_checkpoint(slot.lab, slot.lease, None)
    own, by_runs, inherits = set(), set(), False
    for step, choice in steps:
        replaced, kept, for_good = slot.rows(), set(slot.kept()), slot.kept("saved", "automatic")
        if step == "write":
            slot.write()
            own |= set() if inherits else {slot.rows()}
        elif step == "next lease":
            await slot.next_lease()
            own, inherits = set(), replaced not in for_good
        elif step == "save":
            await resetting.save_checkpoint(slot.lab, slot.lease, None)
            inherits = False
        elif step != "undo" or slot.store.notes().undo:
            names = slot.store.names()
            target = {"undo": "undo", "restore": names[choice % len(names)]}.get(step, "baseline")
            wanted = slot.store.folder / slot.store.resolved(target) / "source" / "rows"
            wanted = wanted.read_text()
            await resetting.reset_to(slot.lab, slot.lease, target, "r" if step == "fresh" else None)

            assert slot.rows() == wanted and replaced in slot.kept()
            assert set(for_good) <= set(slot.kept("saved", "automatic"))
            assert not inherits or replaced in (*slot.kept("saved", "automatic"), wanted)
            for lost in kept - {*slot.kept(), wanted}:
                assert lost in own and replaced not in kept
                assert lost in by_runs or (step != "fresh" and replaced not in by_runs)
            automatic = slot.kept("automatic")
            assert len(set(automatic)) == len(automatic)
            inherits = wanted not in own and wanted not in slot.kept("saved", "automatic")
            if step == "fresh":
                await slot.run_a_job()
                own.add(slot.rows())
                by_runs.add(slot.rows())


def story(text):
    return example([(step, 0) for step in text.split(", ")])


@settings(max_examples=15)
@story("write, reset, reset, undo, next lease, reset, write, reset")
@story("write, fresh, fresh, write, fresh, undo")
@story("write, next lease, write, reset, undo, reset, write, reset")
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 9)), min_size=6, max_size=12))
def test_only_a_holders_own_undo_is_ever_dropped_and_only_for_newer_data(steps):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        asyncio.run(play(Slot(Path(folder), patch), steps))
