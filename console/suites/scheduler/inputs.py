"""The user's admin jar and schema, and the candidate that holds them with our executor."""

import asyncio
import re
import zipfile
import zlib
from pathlib import Path

from console.base.errors import BadInput
from console.config import Settings
from console.lab.candidates.candidate import Candidate
from console.lab.candidates.freeze import freeze_packaged
from console.lab.context import Lab
from console.suites.scheduler.schema import read_definitions
from probes.records import Record

UPSTREAM = "https://github.com/xuxueli/xxl-job"
STUDIED_RELEASE = (3, 5)
_COMPILED_AGAINST = ("xxl-job-core", "netty-transport", "netty-common")


class SchedulerSettings(Settings):
    admin_jar: Path | None = None
    schema: Path | None = None


class Inputs(Record):
    admin_jar: Path
    schema: Path


class AdminJar(Record):
    version: str
    libraries: dict[str, bytes]


class Frozen(Record):
    """The candidate's files, in the order of the executor's pom.xml."""

    executor_jar: Path
    admin_jar: Path
    schema: Path

    @classmethod
    def of(cls, candidate: Candidate) -> "Frozen":
        return cls(*candidate.classpath[:3])


def checked_inputs(lab: Lab) -> Inputs:
    settings = lab.config_file.section("suites.scheduler", SchedulerSettings)
    if not settings.admin_jar or not settings.schema:
        raise BadInput(
            f"{lab.config_path}: the scheduler suite needs two files of xxl-job 3.5.0, which "
            "labdeck does not ship. Under [suites.scheduler], set admin_jar to "
            f"xxl-job-admin-3.5.0.jar and schema to doc/db/tables_xxl_job.sql; see {UPSTREAM}"
        )
    for name, path in (("admin_jar", settings.admin_jar), ("schema", settings.schema)):
        if not path.is_file():
            raise BadInput(
                f"{lab.config_path}: suites.scheduler.{name} is {path}, which is not a file. The "
                f"suite needs xxl-job's admin jar and its tables_xxl_job.sql; see {UPSTREAM}"
            )
    read_admin_jar(settings.admin_jar)
    read_definitions(settings.schema)
    return Inputs(settings.admin_jar, settings.schema)


def read_admin_jar(path: Path) -> AdminJar:
    try:
        with zipfile.ZipFile(path) as jar:
            members = {name: _library(jar, name, path) for name in _COMPILED_AGAINST}
            libraries = {name: jar.read(member[0]) for name, member in members.items()}
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise BadInput(f"{path}: not a readable jar: {error}") from error
    core = members["xxl-job-core"]
    # Earlier releases have other forms, columns and paths, and would fail in obscure ways.
    if (int(core["major"]), int(core["minor"])) < STUDIED_RELEASE:
        raise BadInput(f"{path}: this is xxl-job {core['version']}; the suite needs 3.5 or later")
    return AdminJar(core["version"], libraries)


def _library(jar: zipfile.ZipFile, name: str, path: Path) -> re.Match[str]:
    pattern = rf"BOOT-INF/lib/{name}-(?P<version>(?P<major>\d+)\.(?P<minor>\d+)[\w.-]*)\.jar"
    for member in jar.namelist():
        if found := re.fullmatch(pattern, member):
            return found
    raise BadInput(f"{path}: not xxl-job's runnable admin jar: BOOT-INF/lib has no {name}")


async def freeze_executor(lab: Lab, inputs: Inputs) -> Path:
    jar = await asyncio.to_thread(read_admin_jar, inputs.admin_jar)
    files: dict[str, Path | bytes] = {
        "lib/admin.jar": inputs.admin_jar,
        "lib/schema.sql": inputs.schema,
        **{f"lib/{name}.jar": content for name, content in jar.libraries.items()},
    }
    project = Path(__file__).with_name("executor")
    return await freeze_packaged(lab, project, "scheduler-executor", files)
