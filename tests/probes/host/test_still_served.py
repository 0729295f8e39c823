import socket

import pytest

from probes.host import socket_diag, sockets
from tests.support.waiting import wait_until


@pytest.mark.parametrize("way", ["a lookup", "the whole table"])
def test_a_connection_is_served_until_the_server_closes_its_end(monkeypatch, way):
    if way == "a lookup" and sockets.processes.HAS_PROC:
        monkeypatch.setattr(sockets, "sockets_on", None)
    else:
        monkeypatch.setattr(socket_diag, "state_between", lambda *_: open(""))  # noqa: PTH123, SIM115
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        with socket.create_connection(("127.0.0.1", port)) as client:
            own, (served, _) = client.getsockname()[1], server.accept()
            assert sockets.still_served(port, [1, own])
            assert not sockets.still_served(port, [1])
        assert sockets.still_served(port, [own])
        served.close()
        wait_until(lambda: not sockets.still_served(port, [own]), "its end", every=0.01)
