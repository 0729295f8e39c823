import os
import subprocess
import sys

from console.lab import history
from console.lab.leases.store import read_lease
from tests.support.labs import LabUnderTest, run_labdeck


def test_an_argument_that_is_not_text_is_refused_by_its_place():
    done = run_labdeck("acquire", "--reason", os.fsdecode(b"caf\xe9"), env={"PYTHONUTF8": "1"})
    assert (done.returncode, done.stderr) == (2, "labdeck: argument 3 is not UTF-8 text\n")


def test_a_commands_own_option_is_told_its_place():
    done = run_labdeck("run", "command", "pytest", "-x")
    assert done.returncode == 2 and "its options go after `--`" in done.stderr


def test_text_that_the_locale_lacks_is_spelt_out(tmp_path):
    lab = LabUnderTest.create(tmp_path, start=False)
    history.record(lab.lab(), "acquired", "实验")
    done = lab.cli("history", env={"PYTHONIOENCODING": "latin-1"})
    assert (done.returncode, r"\u5b9e\u9a8c" in done.stdout) == (0, True)


def test_a_uid_with_no_passwd_entry_goes_by_its_number(tmp_path):
    lab = LabUnderTest.create(tmp_path, start=False)
    code = "import pwd; pwd.getpwuid = {}.__getitem__; import console.cli.__main__"
    unnamed = dict.fromkeys(("LOGNAME", "USER", "LNAME", "USERNAME", "SUDO_USER"), "")
    words = [sys.executable, "-c", code, "--config", lab.config, "acquire", "a", "--repair"]
    subprocess.run(words, env={**os.environ, **unnamed, "LABDECK_OWNER": ""}, check=True)
    assert read_lease(lab.pool, "a").owner.partition("@")[0] == str(os.getuid())
