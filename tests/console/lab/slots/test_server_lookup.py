import pytest

from console.lab.slots.server_lookup import server_process
from probes.host import processes


@pytest.mark.parametrize("stale", ["1", "", "-5", "9" * 30])
def test_a_server_is_found_whatever_its_pid_file_says_and_with_its_arguments_hidden(
    mariadb_lab, monkeypatch, stale
):
    instance = mariadb_lab.pool.slot("a").source
    pid_file = instance.base / "mysqld.pid"
    pid = pid_file.read_text()
    try:
        pid_file.write_text(stale)
        assert server_process(instance).pid == int(pid)
        read = processes._proc_file
        monkeypatch.setattr(processes, "command_line", lambda _: [])
        monkeypatch.setattr(
            processes, "_proc_file", lambda it: b"" if "cmdline" in it else read(it)
        )
        assert server_process(instance).pid == int(pid)
    finally:
        pid_file.write_text(pid)
