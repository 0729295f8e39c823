"""A slot saved to, and restored from, a folder of the caller's own."""

import pytest

from console.base.errors import BadInput, Refused
from console.lab.leases.store import read_lease
from console.lab.servers.cold_copies import restore_copy, save_copy
from console.lab.servers.files import options_file
from tests.support.waiting import finish

GLOBALS = "SELECT @@GLOBAL.sql_mode, @@GLOBAL.max_connections, @@GLOBAL.long_query_time"


def held(lab):
    assert lab.cli("acquire", "a").returncode == 0
    return read_lease(lab.pool, "a")


@pytest.mark.parametrize("engine", ["mariadb", "mysql"])
def test_a_copy_brings_back_both_servers_rows_and_globals(own_lab, engine, tmp_path):
    lab = own_lab(engine)
    lease = held(lab)
    for role in ("source", "state"):
        lab.sql("CREATE TABLE t SELECT 1 AS n", role=role)
    lab.sql("SET GLOBAL sql_mode = '', GLOBAL max_connections = 41, GLOBAL long_query_time = 0.5")

    finish(save_copy(lab.lab(), lease, tmp_path / "copy"))
    assert lab.sql(GLOBALS) == (("", 41, 0.5),)
    for role in ("source", "state"):
        lab.sql("UPDATE t SET n = 2", role=role)
    lab.sql("SET GLOBAL max_connections = 50, GLOBAL autocommit = 0")
    finish(restore_copy(lab.lab(), lease, tmp_path / "copy"))

    assert [lab.sql("SELECT n FROM t", role=it) for it in ("source", "state")] == [((1,),)] * 2
    assert lab.sql(f"{GLOBALS}, @@GLOBAL.autocommit") == (("", 41, 0.5, 1),)
    assert sorted(it.name for it in (lab.pool.runtime_root / "a").iterdir()) == [
        "credentials.json", "source", "state",
    ]  # fmt: skip


def test_what_cannot_be_copied_or_restored_whole_is_refused_with_the_servers_untouched(
    own_lab, tmp_path
):
    lab = own_lab(slots=2)
    lease, pid = held(lab), lab.server_pid()
    assert lab.cli("acquire", "b").returncode == 0
    finish(save_copy(lab.lab(), read_lease(lab.pool, "b"), tmp_path / "b"))
    with pytest.raises(BadInput, match="other servers than slot a"):
        finish(restore_copy(lab.lab(), lease, tmp_path / "b"))
    with pytest.raises(BadInput, match="not a whole copy"):
        finish(restore_copy(lab.lab(), lease, tmp_path))

    options = options_file(lab.pool.slot("a").source)
    before = options.read_text()
    options.write_text(f"{before}log_bin={tmp_path}/binlog\n")
    with pytest.raises(Refused, match="log-bin is outside the datadir"):
        finish(save_copy(lab.lab(), lease, tmp_path / "a"))
    options.write_text(before)

    assert lab.cli("release", "a").returncode == 0
    with pytest.raises(Refused, match="no longer holds"):
        finish(save_copy(lab.lab(), lease, tmp_path / "a"))
    assert lab.server_pid() == pid
