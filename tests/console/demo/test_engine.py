import sys

import pytest

from console.config import offer_as_default
from console.demo.sandbox import preferred_engine
from console.lab.context import Lab
from console.system import programs

FETCHES = """import pathlib, sys
mysqld = pathlib.Path(sys.argv[1], "bin/mysqld")
mysqld.parent.mkdir(parents=True)
mysqld.touch()"""


@pytest.fixture
def mariadb_config(own_lab, tmp_path, monkeypatch):
    """A lab as `init` makes it on a machine that has MariaDB alone."""
    lab = own_lab("mariadb", start=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(programs, "_folders_to_search", lambda _: ())
    return lab.config


def download(monkeypatch, code):
    monkeypatch.setattr(programs, "python_module", lambda _: [sys.executable, "-c", code])


@pytest.mark.parametrize("is_default", [True, False])
async def test_another_labs_mariadb_does_not_keep_the_demo_from_mysql(
    mariadb_config, tmp_path, monkeypatch, is_default
):
    download(monkeypatch, FETCHES)
    assert not is_default or offer_as_default(mariadb_config)
    caller = Lab(None if is_default else mariadb_config)
    assert await preferred_engine(caller, tmp_path / "demo") == "mysql"


async def test_the_demo_goes_on_and_says_why_where_mysql_cannot_be_had(
    mariadb_config, tmp_path, monkeypatch
):
    download(monkeypatch, "print('No candidates were found'); exit(1)")
    seen = []
    caller = Lab(mariadb_config, on_progress=seen.append)
    assert await preferred_engine(caller, tmp_path / "demo") is None
    assert "without MySQL" in seen[-1].text and "No candidates" in seen[-1].text
