import json
import os
import subprocess
import sys

import pytest

from console import VERSION
from console.base.log import MAX_LOG_BYTES

BROKEN = """
from console.base.redaction import SECRETS
from console.lab import history
from screens.entry.main import main

def fail(*_):
    SECRETS.add("s3cr3t" + "-value")
    raise KeyError("s3cr3t" + "-value")

history._path = fail
main()
"""
CALL = {"version": VERSION, "action": "history.read_history", "arguments": {}}


@pytest.mark.parametrize("command", ["history", "call"])
def test_an_unexpected_error_points_to_a_private_redacted_and_capped_log(command, tmp_path):
    def broken():
        environment = os.environ | {"XDG_STATE_HOME": str(tmp_path), "HOME": str(tmp_path)}
        argv, call = [sys.executable, "-c", BROKEN, command], json.dumps(CALL)
        done = subprocess.run(argv, input=call, env=environment, capture_output=True, text=True)
        return done.stdout + done.stderr

    said = broken()
    (log,) = tmp_path.rglob("labdeck.log")
    assert str(log) in said and "Traceback" not in said
    assert "in fail" in log.read_text() and "s3cr3t-value" not in log.read_text() + said
    assert log.stat().st_mode & 0o077 == 0
    log.write_bytes(b"x" * MAX_LOG_BYTES)
    broken(), broken()
    assert log.stat().st_size < MAX_LOG_BYTES < log.with_suffix(".log.1").stat().st_size
