import os
import signal
from concurrent.futures import ThreadPoolExecutor

import asyncpg
import psutil
import pytest
from msgspec.structs import replace

from console.base.errors import LabError
from console.rules.ledger.private_server import PrivateServer
from tests.support.rules import Database, program
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def server(tmp_path):
    made = PrivateServer(tmp_path / "a lab's {} folder")
    yield made
    made.stop()


def test_its_life(server):
    postgres = program("postgres")
    assert server.address() is None and not server.stop() and not server.folder.exists()
    with ThreadPoolExecutor(4) as threads:
        racers = [PrivateServer(server.folder) for _ in range(4)]
        (address,) = set(threads.map(lambda racer: racer.start(postgres), racers))
    database = Database(address)
    database.execute("CREATE TABLE kept AS SELECT 7")
    assert database.rows("SHOW listen_addresses") == [("127.0.0.1",)]
    assert database.rows("SHOW unix_socket_directories") == [("",)]
    with pytest.raises(asyncpg.InvalidPasswordError):
        Database(replace(address, password="guess")).rows("SELECT 1")
    with pytest.raises(asyncpg.DataError):
        database.rows("SELECT 'a cell'::int")
    assert "a cell" not in server.log.read_text()

    pid = int((server.folder / "cluster/data/postmaster.pid").read_text().split()[0])
    assert address.password not in " ".join(psutil.Process(pid).cmdline())
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: server.address() is None, "the crash to be noticed")
    assert server.start(postgres) == address
    assert database.rows("TABLE kept") == [(7,)]
    assert server.stop() and server.address() is None


def test_a_program_that_cannot_run_is_named(server):
    with pytest.raises(LabError, match=r"initdb"):
        server.start(server.folder / "nowhere" / "postgres")
