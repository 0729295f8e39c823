import os
import socket
import sys
import time
from contextlib import ExitStack

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from console.lab.registry import Registration
from probes import processes, socket_diag, sockets
from probes.records import Session
from tests.support.operating import running
from tests.support.waiting import wait_until

ROW = (
    b"   7: 0000000000000000FFFF00000100007F:98DC 0000000000000000FFFF00000100007F:381D 01 "
    b"00000000:00000000 02:00000A3B 00000000  1000        0 991 2 0000000000000000 20 4 0 10 -1\n"
)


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


def test_a_clock_change_keeps_a_process_and_a_reused_pid_is_a_stranger(either_path, monkeypatch):
    identity, real_time, boot = processes.own_id(), time.time, psutil.boot_time()
    monkeypatch.setattr(time, "time", lambda: real_time() + 3600)
    monkeypatch.setattr(psutil._psplatform, "boot_time", lambda: boot + 3600)
    assert processes.is_alive(identity)
    earlier_holder_of_pid = replace(identity, start=identity.start - 1)
    assert Registration(1, earlier_holder_of_pid, "worker", leads_group=True).live_processes() == []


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
def test_sock_diag_and_proc_list_the_same_sockets(monkeypatch, listeners):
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
        from_kernel = set(sockets.sockets_on(ports))
        monkeypatch.setattr(socket_diag, "rows_on", not_offered)
        assert from_kernel == set(sockets.sockets_on(ports))
    assert len(from_kernel) >= listeners + 2
    assert unasked not in {it.local_port for it in from_kernel if it.state == "listen"}


@pytest.mark.skipif(sys.byteorder != "little", reason="the row is from a little-endian CPU")
def test_a_jvms_mapped_address_reads_as_ipv4():
    (parsed,) = sockets.parse_table(ROW, [14365])
    assert (parsed.local_address, parsed.local_port, parsed.inode) == ("127.0.0.1", 39132, 991)


@given(st.integers(0, len(ROW)), st.integers(0, 12), st.binary(max_size=12))
def test_a_damaged_row_never_spoils_the_table(at, removed, inserted):
    damaged = ROW[:at] + inserted + ROW[at + removed :]
    parsed = list(sockets.parse_table(damaged + b"\n" + ROW, [14365]))
    assert parsed[-1] == next(sockets.parse_table(ROW, [14365]))
    assert all(14365 in (it.local_port, it.remote_port) for it in parsed)
