import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from console.base.errors import BadInput, Refused
from console.lab import layout
from console.lab.context import Lab
from console.lab.init import init
from console.lab.pool import ROLES
from tests.support.labs import LabUnderTest, kill_labdeck_at, run_labdeck
from tests.support.ports import free_ports

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "新 lab"
    yield folder
    if (folder / "pool.json").exists():
        LabUnderTest(folder).destroy()


def arguments(folder, slots=1, engine="mariadb"):
    first = free_ports(2 * slots)[0]
    return ["init", str(folder), f"--slots={slots}", f"--first-port={first}", f"--engine={engine}"]


def assert_usable(folder):
    servers = LabUnderTest(folder)
    for slot in servers.pool.slots:
        for role in ROLES:
            assert servers.sql("SELECT @@port", slot.id, role) == ((slot.instance(role).port,),)
    assert not list(servers.pool.leases_folder.iterdir())
    assert not list(folder.rglob("first-start.sql"))
    return servers


@pytest.mark.parametrize("engine", ["mariadb", "mysql"])
def test_init_makes_a_lab_in_the_batch_tools_format(request, folder, engine):
    request.getfixturevalue(f"{engine}_servers")
    done = run_labdeck(*arguments(folder, engine=engine), "--json")
    assert (done.returncode, done.json["engine"], done.json["slots"]) == (0, engine, ["a"])

    servers = assert_usable(folder)
    assert ("MariaDB" in servers.sql("SELECT @@version")[0][0]) == (engine == "mariadb")
    assert servers.sql("SELECT @@log_bin, @@binlog_format, @@bind_address") == (
        (1, "ROW", "127.0.0.1"),
    )
    pool = json.loads((folder / "pool.json").read_text())
    assert pool["slots"][0]["state"]["datadir"] == f"{folder}/runtime/a/state/data"
    assert 32 <= pool["mysql_buffer_pool_mb"] <= 128 and 4 <= pool["mysql_max_connections"] <= 32

    password = servers.pool.slot("a").login("source").password
    holders = [
        it for it in folder.rglob("*") if it.is_file() and password.encode() in it.read_bytes()
    ]
    assert {it.name for it in holders} == {"credentials.json", "client.cnf"}
    assert not any(it.stat().st_mode & 0o077 for it in (*holders, folder / "runtime"))
    assert password not in done.stdout + done.stderr

    # The batch tools' own way in.
    client = [servers.lab().config.programs.mysql or "mysql"]
    client += [f"--defaults-file={folder}/runtime/a/source/client.cnf", "-NBe", "SELECT 1 + 1"]
    assert subprocess.check_output(client) == b"2\n"


@pytest.mark.parametrize(
    "step",
    [
        "link:labdeck.toml",
        "link:pool.json",
        "link:credentials.json",
        "rename:first-start.sql",
        "rename:data",
        "remove:first-start.sql",
    ],
)
def test_init_can_be_run_again_after_a_kill(folder, step):
    words = arguments(folder)
    kill_labdeck_at(step, *words)
    again = run_labdeck(*words)
    assert again.returncode == 0, again.stderr
    assert_usable(folder)


def test_racing_inits_make_one_lab_and_a_later_one_changes_nothing(folder):
    words = ["init", folder, "--slots=3", "--engine=mariadb"]
    with ThreadPoolExecutor() as threads:
        results = list(threads.map(lambda _: run_labdeck(*words), range(2)))
    assert [it.returncode for it in results] == [0, 0], results
    servers = assert_usable(folder)
    assert servers.pool.max_parallel == 3
    servers.sql("CREATE TABLE kept (n INT)")

    again = run_labdeck("init", folder, "--json")
    assert {it["outcome"] for it in again.json["servers"]} == {"already running"}
    for other in ("--slots=2", "--first-port=1100", "--engine=mysql"):
        refused = run_labdeck("init", folder, other)
        assert refused.returncode == 2 and "does not change a lab" in refused.stderr
    assert servers.sql("SHOW TABLES") == (("kept",),)


def test_a_lab_without_slots_needs_no_server(folder):
    config = folder / "labdeck.toml"
    done = run_labdeck("init", folder, "--slots=0", "--json", env={"LABDECK_CONFIG": str(config)})
    made = {"config": str(config), "slots": [], "engine": None, "servers": [], "is_default": True}
    assert done.json == made
    assert Lab(config).pool.slots == ()


def test_a_second_lab_says_how_to_use_it(tmp_path):
    run_labdeck("init", tmp_path / "first", "--slots=0")
    done = run_labdeck("init", tmp_path / "my second", "--slots=0")
    assert done.stdout.endswith(f"export LABDECK_CONFIG='{tmp_path}/my second/labdeck.toml'\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"first_port": 3304}, "port 3306 is protected"),
        ({"first_port": 13366}, "port 13366 is protected"),
        ({"first_port": 80}, "do not fit"),
        ({"first_port": 65534}, "do not fit"),
        ({"slots": -1}, "0 to 64 slots"),
        ({"slots": 10**9}, "0 to 64 slots"),
    ],
)
async def test_bad_options_are_refused_before_any_port_is_tried(
    folder, monkeypatch, options, message
):
    monkeypatch.setattr(layout, "port_is_free", lambda port: pytest.fail(f"tried {port}"))
    with pytest.raises(BadInput, match=message):
        await init(Lab(), folder=folder, **options)
    assert not folder.exists()


@pytest.mark.parametrize("name", ["a:b", "line\nbreak", "🧪", "long/" * 70])
async def test_a_folder_that_servers_or_java_cannot_use_is_refused(tmp_path, name):
    with pytest.raises(BadInput):
        await init(Lab(), folder=tmp_path / name)
    assert not list(tmp_path.iterdir())


async def test_taken_ports_and_those_that_the_config_protects_are_refused(folder, tmp_path):
    first, second = free_ports(2)
    with socket.create_server(("127.0.0.1", second)), pytest.raises(Refused, match=str(second)):
        await init(Lab(), folder=folder, slots=1, first_port=first)
    (tmp_path / "labdeck.toml").write_text(f"protected_ports = [{second}]")
    with pytest.raises(BadInput, match=f"{second} is protected"):
        await init(Lab(tmp_path), folder=folder, slots=1, first_port=first)
