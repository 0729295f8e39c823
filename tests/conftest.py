"""Fixtures for every test: a private environment, and labs of real servers."""

import copy
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from platformdirs import user_config_path

from console.base.redaction import SECRETS
from console.system.cache import cache_folder
from tests.support.labs import LabUnderTest

pytest_plugins = ["tests.support.rules", "tests.support.jvms", "tests.support.stages"]

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")
# A shell starts background jobs with Ctrl-C ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

SERVER_FIXTURES = {"mariadb_lab", "mysql_lab", "own_lab", "postgres", "minio"}
SERVER_FIXTURES |= {"mariadb_servers", "mysql_servers", "stages"}
PERSONAL = ("NO_COLOR", "SSH_CONNECTION", "SSH_TTY", "SUDO_USER")
SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only tests that need no server or JVM")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        slow = [it for it in items if _is_slow(it)]
        config.hook.pytest_deselected(items=slow)
        items[:] = [it for it in items if not _is_slow(it)]


def _is_slow(test):
    chosen = test.callspec.params.values() if hasattr(test, "callspec") else ()
    fixtures = {*test.fixturenames, *(it for it in chosen if isinstance(it, str))}
    return SERVER_FIXTURES & fixtures or test.get_closest_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """No setting of the person who runs the tests gets in. Only their download cache is used."""
    with pytest.MonkeyPatch.context() as patch:
        cache = cache_folder().parent
        for name in list(os.environ):
            if name.startswith(("LABDECK_", "XDG_", "MYSQL_", "PG", "CDC_")) or name in PERSONAL:
                patch.delenv(name)
        patch.setenv("XDG_CACHE_HOME", str(cache))
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(autouse=True)
def no_default_lab(private_environment):
    """The lab that one test makes with `init` must not become the next one's."""
    (user_config_path("labdeck") / "default-lab").unlink(missing_ok=True)


@pytest.fixture(autouse=True)
def own_secrets():
    """A password such as "." that one test teaches the redactor must not mangle the next one's."""
    known = copy.deepcopy(vars(SECRETS))
    yield
    vars(SECRETS).update(known)


@pytest.fixture(scope="session")
def shared():
    """Files that the batch tools wrote, kept beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the batch tools' sample files are not beside this checkout")
    return SHARED


def _session_servers(engine, tmp_path_factory):
    servers = LabUnderTest.create(tmp_path_factory.mktemp(engine), engine, slots=2)
    yield servers
    servers.destroy()


def _borrowed(servers, tmp_path_factory):
    lab = servers.borrow(tmp_path_factory.mktemp("lab"))
    yield lab
    lab.close_connections()


@pytest.fixture(scope="session")
def mariadb_servers(tmp_path_factory):
    yield from _session_servers("mariadb", tmp_path_factory)


@pytest.fixture(scope="session")
def mysql_servers(tmp_path_factory):
    yield from _session_servers("mysql", tmp_path_factory)


@pytest.fixture
def mariadb_lab(mariadb_servers, tmp_path_factory):
    """Slots `a` and `b` on shared servers, with no lease, session or table left from before."""
    yield from _borrowed(mariadb_servers, tmp_path_factory)


@pytest.fixture
def mysql_lab(mysql_servers, tmp_path_factory):
    """The same on MySQL, which is slower to start."""
    yield from _borrowed(mysql_servers, tmp_path_factory)


@pytest.fixture
def own_lab(tmp_path_factory):
    """Makes labs that a test may damage: `own_lab("mariadb", slots=1, start=True)`."""
    made = []

    def make(engine="mariadb", slots=1, *, start=True, folder=None):
        folder = folder or tmp_path_factory.mktemp("own")
        made.append(LabUnderTest.create(folder, engine, slots, start=start))
        return made[-1]

    yield make
    for lab in made:
        lab.destroy()
