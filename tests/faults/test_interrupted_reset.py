"""A reset or a save is killed, or finds the disk full. Both servers are then old, or both new."""

import pytest

from console.lab.pool import ROLES
from console.lab.servers import checkpoint_actions as checkpoints
from console.lab.servers.actions import start_servers
from tests.faults.mishaps import each_write, suffers
from tests.support.waiting import finish


@pytest.fixture
def lab(own_lab):
    lab = own_lab()
    for words in ("acquire a", "checkpoint save a"):
        lab.cli(*words.split()).check_returncode()
    for role in ROLES:
        lab.sql("CREATE TABLE precious SELECT 1 AS n", role=role)
    return lab


def is_old(lab):
    finish(start_servers(lab.lab(), slot="a"))
    source, state = (bool(lab.sql("SHOW TABLES", role=role)) for role in ROLES)
    assert source == state, "one server was reset, and the other was not"
    return source


def is_of_the_swap(event, arguments):
    return event == "os.rename" and any("/a/swap" in str(it) for it in arguments[:2])


def is_a_folder_or_a_large_file(event, arguments):
    path = str(arguments[0])
    return path.endswith(("new/state/ibdata1", "/then")) or (
        "/then/" in path and event == "os.mkdir"
    )


@pytest.mark.parametrize(
    ("mishap", "counts", "outcomes"),
    [("kill", is_of_the_swap, {True, False}), ("full disk", is_a_folder_or_a_large_file, {True})],
    ids=["kill", "full disk"],
)
def test_a_reset_leaves_the_old_state_or_the_new_with_its_undo(lab, mishap, counts, outcomes):
    seen = set()
    for _ in each_write(mishap, lambda: checkpoints.reset(lab.lab(), slot="a"), counts=counts):
        seen.add(was_old := is_old(lab))
        if not was_old:
            finish(checkpoints.reset(lab.lab(), slot="a", to="undo"))
            assert is_old(lab)
    assert seen == outcomes and not is_old(lab)
    assert not list((lab.pool.runtime_root / "a").glob(".draft-*/content"))


@pytest.mark.parametrize("mishap", ["kill", "full disk"])
def test_a_save_leaves_no_half_checkpoint(lab, mishap):
    def save():
        return checkpoints.save_checkpoint(lab.lab(), slot="a", name="mine")

    assert suffers(mishap, 1, save, counts=lambda _, it: str(it[0]).endswith("state/ibdata1"))
    assert is_old(lab)
    listed = finish(checkpoints.list_checkpoints(lab.lab(), slot="a")).checkpoints
    assert [it.name for it in listed] == ["baseline"]
    assert finish(save()).name == "mine"
    assert not list((lab.pool.runtime_root / "a").glob(".draft-*/content"))
