"""Small projects to freeze and run, and a laptop to run them from."""

import json
import shlex
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from console.config import offer_as_default
from console.lab.candidates.freeze import write_files
from tests.support.labs import LABDECK, run_labdeck
from tests.support.sshd import SshClient, Sshd

PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider")
FEW_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
SUMS = {
    "sums.py": "def add(a, b):\n    return a - b\n",
    "test_sums.py": """
import sums
def test_zero(): assert sums.add(0, 0) == 0
def test_two(): assert sums.add(1, 1) == 2, "one and one"
""",
}
MENDED_SUMS = {"sums.py": "def add(a, b):\n    return a + b\n"}


def project(folder, files):
    """Text that starts with `#!` is a program, and a list is JSON."""
    for name, text in files.items():
        content = text if isinstance(text, str) else json.dumps(text)
        write_files(folder, {name: content.encode()})
        if content.startswith("#!"):
            (folder / name).chmod(0o755)
    return folder


def job(case_id, script, **more):
    return {"case_id": case_id, "argv": ["sh", "-c", script], **more}


def log_of(done, case):
    (log,) = Path(done.json["bundle"]).glob(f"{case}-?/runner.log")
    return log.read_text()


@contextmanager
def laptop(lab, folder):
    """Gives a function that runs `labdeck --host rig`, on a machine that has only an SSH config."""
    client = SshClient(folder / "client")
    with Sshd(folder / "server") as sshd:
        sshd.install(f'exec {shlex.quote(LABDECK)} "$@"')
        with pytest.MonkeyPatch.context() as patch:  # As `labdeck init` there does.
            patch.setenv("HOME", str(sshd.home))
            assert offer_as_default(lab.config)
        client.add("rig", sshd)

        def cli(*arguments, env=None, **options):
            env = client.environment | (env or {})
            return run_labdeck("--host=rig", *arguments, env=env, **options)

        cli.client, cli.sshd = client, sshd
        yield cli
