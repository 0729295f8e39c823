"""Where programs come from: the config, else PATH, else conda-forge by way of the user's cache."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, Protocol

from console.base.errors import BadInput, LabError
from console.config import Config
from console.system.cache import cache_folder, is_ready, made_once
from console.system.spawning import python_module
from console.system.tools import last_lines, output_of, run_tool
from probes.records import Record

Program = Literal["mysqld", "mysql", "java", "mvn", "gradle", "sbt", "postgres", "minio"]
ServerEngine = Literal["mysql", "mariadb"]
OLDEST_JAVA = 17


class Requester(Protocol):
    """Whoever needs a program: their settings, and where progress goes. A `Lab` is one."""

    @property
    def config(self) -> Config: ...
    @property
    def config_path(self) -> Path | None: ...
    def progress(self, text: str, done: int | None = None, total: int | None = None) -> None: ...


class Package(Record):
    """What conda-forge and Debian call a program."""

    folder: str
    conda: tuple[str, ...]
    debian: tuple[str, ...]


# One release of MySQL, because a datadir does not start under every other.
_MYSQL = ("mysql-server 9.5.*", "mysql-client 9.5.*")
_JAVA = (f"openjdk >={OLDEST_JAVA},<22", "maven >=3.8,<4")
PACKAGES: dict[Program, Package] = {
    "mysqld": Package("mysql-9.5", _MYSQL, ("mariadb-server-core", "mariadb-client-core")),
    "mysql": Package("mysql-9.5", _MYSQL, ("mariadb-client-core",)),
    "java": Package("java", _JAVA, ("default-jdk-headless",)),
    "mvn": Package("java", _JAVA, ("maven",)),
    "gradle": Package("gradle", ("gradle >=8",), ()),
    "sbt": Package("sbt", ("sbt",), ()),
    "postgres": Package("postgresql", ("postgresql >=15",), ("postgresql",)),
    "minio": Package("minio", ("minio-server",), ()),
}
_OTHER_NAMES: dict[Program, str] = {"mysqld": "mariadbd", "mysql": "mariadb"}
_answers: dict[tuple[str | Path, ...], str] = {}


async def find_program(lab: Requester, name: Program) -> Path:
    return await installed_program(lab, name) or await _fetch(lab, name)


async def installed_program(lab: Requester, name: Program) -> Path | None:
    """Like `find_program`, but it fetches nothing."""
    if name != "java" or lab.config.programs.java:
        return next(_copies(lab, name), None)
    return await _first_jdk(lab, OLDEST_JAVA)


async def find_server(lab: Requester, engine: ServerEngine) -> Path:
    """A `mysqld` of one engine. MariaDB's goes by that name too."""
    if mysqld := await installed_server(lab, engine):
        return mysqld
    if named := lab.config.programs.mysqld:
        if named != _cached("mysqld") or engine != "mysql":
            raise BadInput(f"{lab.config_path}: programs.mysqld is {named}, which is not {engine}")
    elif engine == "mariadb":
        raise LabError("MariaDB is not installed; install it (mariadb-server), or use MySQL")
    return await _fetch(lab, "mysqld")


async def installed_server(lab: Requester, engine: ServerEngine) -> Path | None:
    for mysqld in _copies(lab, "mysqld"):
        if await engine_of(mysqld) == engine:
            return mysqld
    return None


async def engine_of(mysqld: Path) -> ServerEngine:
    return "mariadb" if "mariadb" in (await version_of(mysqld)).lower() else "mysql"


async def version_of(program: Path) -> str:
    """The program's own line about its version, without its path."""
    flags = ["--no-defaults"] if re.match("mysql|mariadb", program.name) else []
    lines = (await answer_of(program, *flags, "--version")).splitlines() or [""]
    line = next((line for line in lines if re.search(r"\d[.-]\d", line)), lines[0])
    return re.sub(r"^.*\s(?=Ver )|\x1b\[[\d;]*m", "", line).strip()


async def answer_of(*argv: str | Path) -> str:
    """What a program says about itself, asked once."""
    if argv not in _answers:
        _answers[argv] = await output_of(argv)
    return _answers[argv]


async def java_release(lab: Requester) -> str:
    return await _java_property(await find_program(lab, "java"), "java.specification.version")


async def java_environment(lab: Requester, *, any_release: bool = False) -> dict[str, str]:
    """The variables that make `java`, Maven and sbt use the lab's JDK.

    labdeck's own workers need a recent one; a user's project is built with the user's.
    """
    java = await _first_jdk(lab, 0) if any_release else None
    home = await _java_home(java or await find_program(lab, "java"))
    return {"JAVA_HOME": str(home), "PATH": os.pathsep.join([f"{home}/bin", *os.get_exec_path()])}


async def _java_property(java: Path, name: str) -> str:
    # Asking sees through version managers' shims and macOS's stub.
    settings = await answer_of(java, "-XshowSettings:properties", "-version")
    if found := re.search(rf"^\s*{re.escape(name)} = (.*)$", settings, re.MULTILINE):
        return found[1]
    raise LabError(f"{java} does not report {name}; is it a JDK's java?")


async def _first_jdk(lab: Requester, oldest: int) -> Path | None:
    for java in _copies(lab, "java"):
        with suppress(LabError):
            release = float(await _java_property(java, "java.specification.version"))
            if release >= oldest and (await _java_home(java) / "bin/javac").exists():
                return java
    return None


async def _java_home(java: Path) -> Path:
    home = Path(await _java_property(java, "java.home"))
    return home.parent if home.name == "jre" else home  # Java 8 keeps a runtime inside its JDK.


def _copies(lab: Requester, name: Program) -> Iterator[Path]:
    """The installed copies of a program, best first."""
    cached = _cached(name)
    named: Path | None = getattr(lab.config.programs, name)
    if named and named != cached:
        if not shutil.which(named):
            raise BadInput(f"{lab.config_path}: programs.{name}: {named} is not a program")
        yield named
        return
    if not named:
        for folder in _folders_to_search(name):
            for spelling in {name: None, _OTHER_NAMES.get(name, name): None}:
                if found := shutil.which(spelling, path=folder):
                    yield Path(found).absolute()
    if is_ready(cached.parent.parent):
        yield cached


def _folders_to_search(name: Program) -> Iterator[str]:
    if name == "java" and (home := os.environ.get("JAVA_HOME")):
        yield f"{home}/bin"
    yield from os.get_exec_path()
    # Debian keeps its servers off an ordinary user's PATH.
    if name == "mysqld":
        yield from ("/usr/local/sbin", "/usr/sbin")
    if name == "postgres":
        releases = Path("/usr/lib/postgresql").glob("[1-9][0-9]/bin")
        yield from map(str, sorted(releases, reverse=True))


def _cached(name: Program) -> Path:
    return cache_folder() / "programs" / PACKAGES[name].folder / "bin" / name


async def _fetch(lab: Requester, name: Program) -> Path:
    package, program = PACKAGES[name], _cached(name)
    prefix, doing = program.parent.parent, f"Fetching {package.folder} from conda-forge"
    complaints: list[str] = []

    def report(line: str) -> None:
        if counts := re.fullmatch(r"(\d+) (\d+)", line):
            lab.progress(doing, int(counts[1]) >> 20, int(counts[2]) >> 20)
        else:
            complaints.append(line)

    async def install() -> None:
        argv = [*python_module("console.system.conda"), str(prefix), *package.conda]
        if await run_tool(argv, report, seconds=3600) or not program.exists():
            hint = f" (on Debian: {', '.join(package.debian)})" if package.debian else ""
            raise LabError(
                f"{name} is not on PATH, and conda-forge did not supply it. Install it{hint}, "
                f"or name it as programs.{name} in the config.\n{last_lines(complaints)}"
            )

    lab.progress(doing)
    await made_once(prefix, install)
    return program
