import re
from pathlib import Path

import pytest

from console import suite_actions
from console.lab.context import Lab
from tests.support.labs import run_labdeck
from tests.support.waiting import finish

GUIDE = Path(__file__).parents[2] / "CONTRIBUTING.md"
PLUGINS = {
    "today": re.search(r"## Add a suite.*?```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1],
    "0.1.0": (Path(__file__).parents[1] / "released/0.1.0/labdeck_echo.py.txt").read_text(),
}


@pytest.mark.parametrize("guide", PLUGINS)
def test_the_guides_suite_works_as_a_plugin(guide, mariadb_lab, tmp_path):
    (tmp_path / "labdeck_echo.py").write_text(PLUGINS[guide])
    installed = tmp_path / "labdeck_echo-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: labdeck-echo\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text("[labdeck.suites]\necho = labdeck_echo:EchoSuite\n")
    with_plugin = {"PYTHONPATH": str(tmp_path)}

    ended = mariadb_lab.cli("run", "echo", "--word", "你好", "--json", env=with_plugin).json

    assert ended["verdict"] == "pass"
    assert Path(ended["bundle"], "say", "worker.log").read_text() == "你好\n"
    assert mariadb_lab.cli("verify", ended["bundle"], env=with_plugin).returncode == 0
    without = mariadb_lab.cli("verify", ended["bundle"])
    assert without.returncode != 0
    assert "no suite 'echo' is installed" in without.stdout + without.stderr


@pytest.mark.parametrize("code", ["import nothing_of_the_kind", "1 / 0", "Broken = 7"])
def test_a_broken_plugin_breaks_only_itself(code, tmp_path, monkeypatch):
    (tmp_path / "labdeck_broken.py").write_text(code)
    installed = tmp_path / "labdeck_broken-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: labdeck-broken\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text("[labdeck.suites]\nodd = labdeck_broken:Broken\n")
    with_plugin = {"PYTHONPATH": str(tmp_path)}
    listed = run_labdeck("run", "--help", env=with_plugin)
    assert (listed.returncode, "cannot be loaded" in listed.stdout) == (0, True)
    assert run_labdeck("run", "odd", "--word", "x", env=with_plugin).returncode == 2
    monkeypatch.syspath_prepend(tmp_path)
    assert [it.name for it in finish(suite_actions.list_suites(Lab())) if it.fault] == ["odd"]
