"""The supervisor that `labdeck run` starts before it has read its own options."""

import json

from probes.host import processes
from tests.support.labs import run_labdeck
from tests.support.operating import run_arguments
from tests.support.waiting import wait_until


def test_a_run_is_supervised_by_the_process_that_was_started_ahead(mariadb_lab):
    script = "import psutil; print([it.cmdline() for it in psutil.Process().parents()])"
    done = mariadb_lab.cli(*run_arguments(mariadb_lab, {"look": script}))

    assert done.returncode == 0
    log = json.loads(mariadb_lab.cli("logs", done.json["run"], "--json").stdout)["log"]
    assert "'call', '--supervisor'" in log


def test_a_run_that_is_refused_leaves_no_process(tmp_path):
    mark = {"STARTED_BY": str(tmp_path)}

    assert run_labdeck("run", "command", "--no-such-option", env=mark).returncode == 2
    wait_until(lambda: not processes.started_with(mark), "the unused supervisor to end")
