import errno
import os

import pytest

from console.base.cloning import clone_folder


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source" / "inner").mkdir(parents=True)
    for name in ("one", "inner/two"):
        (tmp_path / "source" / name).write_text(name)
    os.utime(tmp_path / "source" / "inner/two", ns=(1, 2))
    return tmp_path / "source"


def test_every_file_and_folder_of_a_clone_reaches_the_disk(source, tmp_path, monkeypatch):
    synced, copy = set(), tmp_path / "copy"
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    clone_folder(source, copy)
    inner = copy / "inner/two"
    assert (inner.read_text(), inner.stat().st_mtime_ns) == ("inner/two", 2)
    assert synced == {it.stat().st_ino for it in (copy, copy / "one", inner.parent, inner)}


def test_a_disk_that_turns_out_full_at_the_sync_fails_the_clone(source, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left"):
        clone_folder(source, tmp_path / "copy")
