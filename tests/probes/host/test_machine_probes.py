import os
import socket
import time
from contextlib import ExitStack

import psutil
import pytest
from msgspec.structs import replace

from console.lab.slots.registry import Registration
from probes.host import processes, socket_diag, sockets
from probes.records import Session
from tests.support.operating import running
from tests.support.waiting import wait_until


@pytest.fixture(params=["/proc", "psutil"])
def either_path(request, monkeypatch):
    if request.param == "psutil":
        monkeypatch.setattr(processes, "HAS_PROC", False)


def test_a_tree_has_its_descendants_and_an_unreaped_process_is_gone(either_path):
    with running("sh", "-c", "cat; true", stdin=-1) as shell:
        trees = processes.ProcessTrees()
        wait_until(lambda: len(trees.read([shell.pid])[shell.pid]) == 2, "the shell's child")
        assert all(process.rss > 0 for process in trees.read([shell.pid])[shell.pid])
        identity = processes.identify(shell.pid)
        assert processes.is_alive(identity)
        shell.kill()
        wait_until(lambda: not processes.is_alive(identity), "the zombie to count as gone")


def test_a_clock_change_keeps_a_process_and_a_reused_pid_is_another(either_path, monkeypatch):
    identity, real_time, boot = processes.own_id(), time.time, psutil.boot_time()
    monkeypatch.setattr(time, "time", lambda: real_time() + 3600)
    monkeypatch.setattr(psutil._psplatform, "boot_time", lambda: boot + 3600)
    assert processes.is_alive(identity)
    assert not processes.is_alive(replace(identity, start=identity.start - 1))


def test_a_group_that_reuses_a_registered_pid_is_not_that_worker(either_path):
    with running("cat", stdin=-1, start_new_session=True) as leader:
        identity = processes.identify(leader.pid)
        assert Registration(1, identity, "worker", leads_group=True).live_processes()
        earlier = replace(identity, start=identity.start - 1)
        assert Registration(1, earlier, "worker", leads_group=True).live_processes() == []


def test_the_kernel_of_macos_is_in_nobodys_group(monkeypatch):
    listed, real = psutil.pids(), psutil.Process
    monkeypatch.setattr(processes, "HAS_PROC", False)
    monkeypatch.setattr(psutil, "pids", lambda: [0, *listed])

    class WithKernel(real):
        def __init__(self, pid):
            super().__init__(pid or 1)

    monkeypatch.setattr(psutil, "Process", WithKernel)
    group = [it.id.pid for it in processes.all_processes() if it.group == os.getpgrp()]
    assert os.getpid() in group and 0 not in group


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_INET6])
def test_a_session_is_traced_to_its_process_and_a_closed_client_shows(either_path, family):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(family) as client:
        port = server.getsockname()[1]
        client.connect(("127.0.0.1" if family == socket.AF_INET else "::ffff:127.0.0.1", port))
        accepted, (_, client_port) = server.accept()
        hosts = [f"localhost:{client_port}", f"192.0.2.1:{client_port}", "localhost"]
        listed = [
            Session("s", n, "u", it, None, "", 0, None, None, None) for n, it in enumerate(hosts)
        ]
        assert sockets.client_pids(sockets.sockets_on([port]), listed, port) == {0: os.getpid()}
        client.close()
        wait_until(lambda: "close_wait" in [it.state for it in sockets.sockets_on([port])])
        accepted.close()


@pytest.mark.skipif(not processes.HAS_PROC, reason="both are Linux's")
@pytest.mark.parametrize("listeners", [1, 40, 300])
def test_sock_diag_and_psutil_list_the_same_sockets(monkeypatch, listeners):
    def not_offered(ports):
        raise OSError("protocol not supported")

    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            for _ in range(listeners + 1)
        ]
        unasked, *ports = (server.getsockname()[1] for server in servers)
        stack.enter_context(socket.create_connection(("::ffff:127.0.0.1", ports[-1])))
        stack.enter_context(servers[-1].accept()[0])
        assert ports[0] in {row[1] for row in socket_diag.rows_on(ports)}
        from_kernel = {replace(it, inode=0, pid=None) for it in sockets.sockets_on(ports)}
        monkeypatch.setattr(socket_diag, "rows_on", not_offered)
        assert from_kernel == {replace(it, inode=0, pid=None) for it in sockets.sockets_on(ports)}
    assert len(from_kernel) >= listeners + 2
    assert unasked not in {it.local_port for it in from_kernel if it.state == "listen"}
