import asyncio
import os
import ssl
import sys

import psutil
import pytest

from console.base.errors import BadInput, LabError
from console.lab.context import Lab
from console.system import programs
from console.system.cache import made_once
from console.system.conda import trust_like_the_system
from console.system.programs import engine_of, find_program, find_server, java_environment
from console.system.tools import output_of, run_tool
from tests.support.waiting import eventually


def script(path, body=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def lab_with(folder, toml):
    (folder / "labdeck.toml").write_text(toml)
    return Lab(folder)


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """An empty cache, and a PATH of one empty folder."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path


def installer(monkeypatch, code):
    """Stands in for the download, so that these tests need no network."""
    monkeypatch.setattr(programs, "python_module", lambda _: [sys.executable, "-c", code])


async def test_the_config_comes_before_path(bare_machine):
    on_path = script(bare_machine / "bin/minio")
    named = script(bare_machine / "mine/minio")
    assert await find_program(Lab(), "minio") == on_path
    assert (
        await find_program(lab_with(bare_machine, "programs.minio='mine/minio'"), "minio") == named
    )
    with pytest.raises(BadInput, match=r"labdeck.toml: programs.minio: .*gone is not a program"):
        await find_program(lab_with(bare_machine, "programs.minio = 'gone'"), "minio")


async def test_mariadb_is_found_off_path_where_debian_keeps_it(monkeypatch, tmp_path):
    if not os.access("/usr/sbin/mariadbd", os.X_OK):
        monkeypatch.setenv("PATH", str((await find_server(Lab(), "mariadb")).parent))
    else:
        monkeypatch.setenv("PATH", str(tmp_path))
    assert await engine_of(await find_server(Lab(), "mariadb")) == "mariadb"


async def test_an_engine_is_told_by_its_answer_not_by_its_name_or_folder(bare_machine, monkeypatch):
    maria = script(bare_machine / "bin/mysqld", 'echo "$0  Ver 11.4.2-MariaDB for Linux"')
    mysql = script(bare_machine / "not mariadb/mysqld", 'echo "$0  Ver 42.0.0-lab for Linux"')
    monkeypatch.setenv("PATH", f"{maria.parent}:{mysql.parent}")
    assert await find_server(Lab(), "mysql") == mysql
    assert await find_server(Lab(), "mariadb") == maria
    with pytest.raises(BadInput, match="which is not mysql"):
        await find_server(lab_with(bare_machine, "programs.mysqld = 'bin/mysqld'"), "mysql")


async def test_racing_callers_fetch_once_and_see_progress(bare_machine, monkeypatch):
    installer(
        monkeypatch,
        f"""import pathlib, sys
open({str(bare_machine / "fetches")!r}, "a").write("x")
print(1 << 20, 4 << 20)
(folder := pathlib.Path(sys.argv[1], "bin")).mkdir()
(folder / "minio").touch(0o755)""",
    )
    seen = []
    found = await asyncio.gather(
        *(find_program(Lab(on_progress=seen.append), "minio") for _ in "abc")
    )
    assert set(found) == {bare_machine / "cache/labdeck/programs/minio/bin/minio"}
    assert (bare_machine / "fetches").read_text() == "x"
    assert (1, 4) in [(it.done, it.total) for it in seen]


async def test_a_failed_fetch_says_why_and_what_to_install(bare_machine, monkeypatch):
    installer(monkeypatch, "print('No candidates were found for maven'); exit(1)")
    with pytest.raises(LabError, match=r"(?s)on Debian: maven.*programs.mvn.*No candidates"):
        await find_program(Lab(), "mvn")


async def test_what_a_failed_try_left_in_the_cache_is_not_used(tmp_path):
    folder = tmp_path / "thing"

    async def fail():
        (folder / "half").touch()
        raise LabError("cut off")

    async def succeed():
        (folder / "whole").touch()

    with pytest.raises(LabError):
        await made_once(folder, fail)
    await made_once(folder, succeed)
    await made_once(folder, fail)
    assert [it.name for it in folder.glob("[!.]*")] == ["whole"]


async def test_java_home_is_a_real_jdk_whatever_stands_before_it(tmp_path, monkeypatch):
    real = await java_environment(Lab())
    old = tmp_path / "old jdk"
    script(old / "bin/javac")
    script(old / "bin/java", f"echo '  java.home = {old}/jre\n  java.specification.version = 1.8'")
    stub = script(tmp_path / "stub/java", "echo 'Unable to locate a Java Runtime'; exit 1")
    shim = script(tmp_path / "shims/java", f'exec "{real["JAVA_HOME"]}/bin/java" "$@"')
    monkeypatch.setenv("JAVA_HOME", str(old))
    monkeypatch.setenv("PATH", f"{stub.parent}:{shim.parent}")

    assert (await java_environment(Lab()))["JAVA_HOME"] == real["JAVA_HOME"]
    users = await java_environment(Lab(), any_release=True)
    assert users["JAVA_HOME"] == str(old) and users["PATH"].startswith(f"{old}/bin:")


@pytest.mark.filterwarnings("ignore:Parsed a serial number")
async def test_a_fetched_jdk_trusts_the_systems_authorities(tmp_path):
    trust_like_the_system(tmp_path / "cacerts")
    keytool = f"{(await java_environment(Lab()))['JAVA_HOME']}/bin/keytool"
    listing = await output_of([keytool, "-list", "-keystore", tmp_path / "cacerts"])
    assert listing.count("trustedCertEntry") == len(ssl.create_default_context().get_ca_certs())


async def test_a_cancelled_tool_takes_its_children_with_it():
    lines = []
    tool = asyncio.create_task(
        run_tool(["sh", "-c", "sleep 600 & echo $!; wait"], lines.append, seconds=600)
    )
    child = psutil.Process(int((await eventually(lambda: lines))[0]))
    tool.cancel()
    await asyncio.wait([tool])
    await eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    with pytest.raises(LabError, match="did not end within"):
        await output_of(["sleep", "600"], seconds=0.1)
