import errno
import os

import pytest

from console.base import files
from console.base.documents import write_state
from console.lab import history


@pytest.fixture
def lab(own_lab):
    return own_lab(slots=0, start=False).lab()


async def test_pages_give_every_event_once_from_the_newest(lab):
    for number in range(700):
        history.record(lab, "renewed", f"{number} {'长' * (number % 90)}")
    numbers, before = [], None
    while True:
        page = await history.read_history(lab, limit=64, before=before)
        numbers += [int(event.detail.split()[0]) for event in page.events]
        if (before := page.before) is None:
            break
    assert numbers == list(reversed(range(700)))


async def test_a_torn_line_spoils_only_itself(lab):
    history.record(lab, "renewed", "first")
    with (lab.pool.state_folder / "history.jsonl").open("ab") as stream:
        stream.write(b'\n{"version":1,"kind":"\xe9\x95')
    history.record(lab, "renewed", "second")
    assert [it.detail for it in (await history.read_history(lab)).events] == ["second", "first"]


async def test_a_full_disk_takes_the_room_kept_for_it_and_after_that_says_so(lab, monkeypatch):
    told, opening = [], files.open_private
    reserve = lab.pool.state_folder / "history.reserve"

    def full_unless(has_room):
        def open_or_fail(path):
            if not has_room():
                raise OSError(errno.ENOSPC, "No space left on device")
            return opening(path)

        return open_or_fail

    lab.on_progress = told.append
    history.record(lab, "renewed", "first")
    assert reserve.stat().st_size
    monkeypatch.setattr(files, "open_private", full_unless(lambda: not reserve.exists()))
    history.record(lab, "renewed", "second")
    monkeypatch.setattr(files, "open_private", full_unless(lambda: False))
    history.record(lab, "renewed", "third")
    assert [it.detail for it in (await history.read_history(lab)).events] == ["second", "first"]
    assert [it.text.rpartition(": ")[2] for it in told] == ["renewed third"]


def test_a_line_a_state_file_and_their_folders_reach_the_disk(lab, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    folder = lab.pool.state_folder
    history.record(lab, "renewed")
    write_state(folder / "notes" / "one.json", history.HistoryPage((), None))
    files.publish(files.private_folder(folder / "bundle") / "two.json", b"{}")
    names = ("", "history.jsonl", "notes", "notes/one.json", "bundle", "bundle/two.json")
    assert [name for name in names if (folder / name).stat().st_ino not in synced] == []
