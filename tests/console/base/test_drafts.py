import signal
import subprocess
import sys

import pytest

from console.base.drafts import draft_folder

KILLED_WRITER = """
import os, pathlib, sys
from console.base.drafts import draft_folder
with draft_folder(pathlib.Path(sys.argv[1])) as draft:
    (draft / "half").touch()
    os.kill(os.getpid(), 9)
"""


def test_a_failed_writer_leaves_nothing(tmp_path):
    with pytest.raises(KeyError), draft_folder(tmp_path) as draft:
        (draft / "half").touch()
        raise KeyError
    assert list(tmp_path.iterdir()) == []


def test_the_next_writer_removes_a_killed_ones_draft_and_spares_a_live_ones(tmp_path):
    with draft_folder(tmp_path) as live:
        (live / "whole").touch()
        killed = subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path])
        assert (killed.returncode, len(list(tmp_path.iterdir()))) == (-signal.SIGKILL, 2)
        with draft_folder(tmp_path):
            pass
        live.rename(tmp_path / "done")
    assert sorted(it.name for it in tmp_path.rglob("*")) == ["done", "whole"]
