import os
import re
import subprocess
import sys

from tests.support.labs import LABDECK
from tests.support.operating import run_arguments

HEAVY = {"textual", "rich", "polars", "asyncpg", "asyncssh", "aiobotocore", "aiohttp", "jinja2"}


def test_status_loads_nothing_heavy(mariadb_lab):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", LABDECK, "status", "--json"],
        env=os.environ | mariadb_lab.environment,
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = set(re.findall(r"(?m)\| +(\w+)$", done.stderr))
    assert "asyncmy" in loaded
    assert loaded & HEAVY == set()


def test_a_folder_named_console_does_not_stand_in_for_labdecks(mariadb_lab):
    (mariadb_lab.folder / "console").mkdir()
    (mariadb_lab.folder / "console" / "__init__.py").write_text("raise SystemExit(99)")
    assert mariadb_lab.cli(*run_arguments(mariadb_lab, {"one": "pass"})).json["verdict"] == "pass"
