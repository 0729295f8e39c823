"""What a project's sources are, how it is built, and where its classpath is found."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from console.base.documents import read_text
from console.base.errors import BadInput, LabError
from console.base.files import open_private
from console.base.redaction import SECRETS
from console.config import Freeze
from console.lab.context import Lab
from console.system.programs import find_program, java_environment
from console.system.tools import end_of_log, run_tool
from probes.records import Record

BUILD_SECONDS = 3600
_MAVEN_CLASSPATH = "target/labdeck-classpath.txt"
_MAVEN_BUILD = (
    *("mvn", "--batch-mode", "-Dstyle.color=never", "test-compile"),
    "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath",
    *(f"-Dmdep.outputFile={_MAVEN_CLASSPATH}", "-DoutputEncoding=UTF-8"),
)
_SBT_CLASSPATH = "target/streams/test/fullClasspath/_global/streams/export"
_SBT_TASKS = ("Test / compile", "Test / fullClasspath")


class Project(Record):
    """Paths are relative to `repo`."""

    repo: Path
    sources: tuple[str, ...]
    test_sources: tuple[str, ...]
    build: tuple[str, ...]
    classpath_files: tuple[str, ...]
    class_folders: tuple[str, ...] = ()
    """The project's own output, where the build's classpath lists only its dependencies."""


def describe_project(repo: Path, settings: Freeze) -> Project:
    """The defaults for the kind of project in `repo`, with the config's overrides."""
    if not repo.is_dir():
        raise BadInput(f"{repo}: not a folder")
    usual = _usual_project(repo)
    sources = _inside_repo("sources", settings.sources or ())
    for root in sources:
        if not (repo / root).exists():
            raise BadInput(f"freeze.sources names {root}, which is not in {repo}")
    tests = usual.test_sources
    if settings.test_sources is not None:
        tests = _inside_repo("test_sources", settings.test_sources)
    elif sources:
        tests = (*tests, *(f"{root}/test" for root in sources if f"{root}/test" not in tests))
    return Project(
        repo,
        sources or usual.sources,
        tests,
        usual.build if settings.build is None else settings.build,
        (settings.classpath_file,) if settings.classpath_file else usual.classpath_files,
        () if settings.classpath_file else usual.class_folders,
    )


def _inside_repo(setting: str, roots: Iterable[str]) -> tuple[str, ...]:
    paths = [PurePosixPath(root) for root in roots]
    for path in paths:
        if path.is_absolute() or ".." in path.parts:
            raise BadInput(f"freeze.{setting}: {path} must be a path inside the repo")
    return tuple(map(str, paths))


def _usual_project(repo: Path) -> Project:
    if (repo / "pom.xml").is_file():
        modules = list(_maven_modules(repo, PurePosixPath()))

        def in_each(*names: str) -> tuple[str, ...]:
            return tuple(str(module / name) for module in modules for name in names)

        return Project(
            repo,
            (".mvn", *in_each("pom.xml", "src")),
            in_each("src/test"),
            _MAVEN_BUILD,
            in_each(_MAVEN_CLASSPATH),
            in_each("target/test-classes", "target/classes"),
        )
    is_sbt = (repo / "build.sbt").is_file()
    if (repo / "server/src").is_dir():  # The batch tools' layout, so their digests come out equal.
        build = ("sbt", "project pekko-server", *_SBT_TASKS) if is_sbt else ()
        sources = ("server/src", "project", "build.sbt")
        return Project(repo, sources, ("server/src/test",), build, (f"server/{_SBT_CLASSPATH}",))

    def matching(*patterns: str) -> list[str]:
        return sorted(str(path.relative_to(repo)) for it in patterns for path in repo.glob(it))

    roots = matching("src", "[!.]*/src")
    return Project(
        repo,
        (*roots, "project", *matching("*.sbt", "*.gradle", "*.gradle.kts")),
        tuple(f"{root}/test" for root in roots),
        ("sbt", *_SBT_TASKS) if is_sbt else (),
        (_SBT_CLASSPATH,) if is_sbt else (),
    )


def _maven_modules(repo: Path, module: PurePosixPath) -> Iterator[PurePosixPath]:
    yield module
    pom = (repo / module / "pom.xml").read_text(errors="replace")
    uncommented = re.sub(r"<!--.*?-->", "", pom, flags=re.DOTALL)
    for name in dict.fromkeys(re.findall(r"<module>\s*([^<]+?)\s*</module>", uncommented)):
        child = module / name.removesuffix("pom.xml")
        if module in child.parents and ".." not in name and (repo / child / "pom.xml").is_file():
            yield from _maven_modules(repo, child)


async def build(lab: Lab, project: Project, log_path: Path) -> list[Path]:
    """Run the project's build, and return its classpath."""
    if not project.build or not project.classpath_files:
        raise BadInput(
            f"{project.repo} is neither a Maven nor an sbt project: pass --classpath, "
            "or set freeze.build and freeze.classpath_file in the config"
        )
    environment = {**os.environ, **await java_environment(lab, any_release=True)}
    argv = [str(await _build_tool(lab, project, environment["PATH"])), *project.build[1:]]
    # A module that has left the build must not linger on the classpath.
    if project.class_folders:
        for name in project.classpath_files:
            (project.repo / name).unlink(missing_ok=True)
    log_path.parent.mkdir(exist_ok=True)
    log_path.unlink(missing_ok=True)
    doing = f"Building {project.repo.name}"
    lab.progress(doing)
    told: set[str] = set()
    with open_private(log_path) as log:

        def record(line: str) -> None:
            log.write(f"{SECRETS.text(line)}\n".encode())
            step = re.search(r"Downloading|(?i:compiling) \d+ \w+ \w+", line)
            if step and step[0] not in told:
                told.add(step[0])
                lab.progress(f"{doing}: {step[0].lower()}")

        code = await run_tool(
            argv, record, seconds=BUILD_SECONDS, cwd=project.repo, environment=environment
        )
    if code:
        ending = end_of_log(log_path, only=r"\[(ERROR|error)\]\s+\S")
        raise LabError(f"the build exited with {code}. From {log_path}:\n{ending}")
    return _built_classpath(project)


async def _build_tool(lab: Lab, project: Project, search_path: str) -> Path:
    name = project.build[0]
    if name == "mvn":
        return await find_program(lab, "mvn")
    if found := shutil.which(project.repo / name if "/" in name else name, path=search_path):
        return Path(found)
    raise BadInput(f"the build needs {name}, which was not found; install it, or pass --classpath")


def _built_classpath(project: Project) -> list[Path]:
    files = [project.repo / name for name in project.classpath_files]
    written = [path for path in files if path.is_file()]
    if not written:
        raise LabError(f"the build did not write its classpath to {files[0]}")
    listed = (entry for path in written for entry in re.split("[:\r\n]", read_text(path).strip()))
    entries = dict.fromkeys(project.repo / it for it in (*project.class_folders, *listed) if it)
    # Builds name class folders that they had nothing to put in. A missing jar is still an error.
    return [path for path in entries if path.exists() or path.suffix == ".jar"]
