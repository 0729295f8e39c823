import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.labs import LABDECK, LabUnderTest

pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"


@pytest.fixture
def home(tmp_path):
    yield tmp_path
    if (tmp_path / "lab/pool.json").exists():
        LabUnderTest(tmp_path / "lab").destroy()


def test_the_tutorials_commands_do_what_it_says(home):
    # The one `bash` block installs packages, which the tests' own environment has.
    commands = "".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.S))
    script = "set -e\n" + re.sub(r"(?m)^(.*)# exits 1$", r"\1&& exit 9 || test $? = 1", commands)
    path = os.pathsep.join([str(Path(LABDECK).parent), os.environ["PATH"]])
    environment = {"HOME": str(home), "PATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=home,
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    verdicts = re.findall(r"(?m)^run \S+: (\w+)$", done.stdout)
    assert verdicts == ["fail", "pass", "fail", "pass"], done.stdout
    assert "Lock wait timeout exceeded" in done.stdout
    assert "shop.orders has 1 doubled" in done.stdout
