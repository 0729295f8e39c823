import os

import pytest

from tests.support.labs import execute


@pytest.mark.parametrize("engine", ["mariadb", "mysql"])
def test_servers_work_under_a_long_path_with_spaces_and_chinese(own_lab, tmp_path, engine):
    lab = own_lab(engine, folder=tmp_path / '实验室 #1 it\'s "new"' / ("long " * 20).strip())
    instance = lab.pool.slot("a").source
    assert len(os.fsencode(instance.base)) > 108
    assert lab.sql("SELECT @@port, @@datadir") == ((instance.port, f"{instance.datadir}/"),)
    assert (instance.base / "mysql.sock").is_socket()


@pytest.mark.parametrize("fixture", ["mariadb_lab", "mysql_lab"])
def test_a_server_has_its_identity_and_no_way_in_without_a_password(request, fixture):
    lab = request.getfixturevalue(fixture)
    connection = lab.connect("b", "state")
    uuid = "@@server_uuid" if fixture == "mysql_lab" else "uuid FROM labdeck.identity"
    assert execute(connection, f"SELECT {uuid}") == ((lab.pool.slot("b").state.uuid,),)
    open_accounts = "SELECT user, host FROM mysql.user WHERE authentication_string = ''"
    assert {user for user, _ in execute(connection, open_accounts)} <= {"mariadb.sys", "PUBLIC"}
