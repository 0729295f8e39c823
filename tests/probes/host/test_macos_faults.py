"""psutil's failures on macOS, which Linux cannot be made to show, never read as "nothing there"."""

import time

import psutil
import pytest

from console.lab.slots import idle, strays
from probes.host import processes, sockets
from probes.records import ProbeError
from tests.support.operating import running


@pytest.fixture
def failing(monkeypatch):
    monkeypatch.setattr(processes, "HAS_PROC", False)

    def fail(method, error, pid):
        real = getattr(psutil.Process, method)

        def stand_in(self, *arguments):
            if self.pid == pid:
                raise error("returned a result with an exception set")
            return real(self, *arguments)

        monkeypatch.setattr(psutil.Process, method, stand_in)

    return fail


def test_a_server_whose_arguments_cannot_be_read_is_not_down(mariadb_lab, failing):
    failing("cmdline", SystemError, mariadb_lab.server_pid())
    assert idle.without_listener("source", mariadb_lab.pool.slot("a").source).state == "unknown"


def test_a_process_begun_under_the_lease_that_cannot_be_read_counts(failing):
    with running("cat", stdin=-1) as process:
        failing("environ", SystemError, process.pid)
        assert processes.started_with({"NO_SUCH": "variable"}) == []
        assert process.pid in strays.unreadable_since(time.time_ns() - 600 * 10**9)
        assert process.pid not in strays.unreadable_since(time.time_ns() + 600 * 10**9)


def test_a_socket_table_with_a_hole_is_unknown(failing):
    with running("cat", stdin=-1) as process:
        failing("net_connections", RuntimeError, process.pid)
        with pytest.raises(ProbeError, match=f"sockets of process {process.pid} cannot be read"):
            sockets.sockets_on([1])
    assert sockets.sockets_on([1]) == []
