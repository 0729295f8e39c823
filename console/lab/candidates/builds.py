"""What a project's sources are, how it is built, and where its classpath is found."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from console.base.documents import convert, read_text, read_toml
from console.base.errors import BadInput, LabError
from console.base.files import open_private
from console.base.redaction import SECRETS
from console.config import PROJECT_SETTINGS_NAME, Freeze, ProjectSettings
from console.lab.context import Lab
from console.system.programs import Program, find_program, java_environment
from console.system.tools import end_of_log, run_tool
from probes.records import Record

BUILD_SECONDS = 3600
BUILD_TOOLS: dict[str, Program] = {"mvn": "mvn", "gradle": "gradle", "sbt": "sbt"}
_MAVEN_CLASSPATH = "target/labdeck-classpath.txt"
_MAVEN_BUILD = (
    *("mvn", "--batch-mode", "-Dstyle.color=never", "test-compile"),
    "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath",
    *(f"-Dmdep.outputFile={_MAVEN_CLASSPATH}", "-DoutputEncoding=UTF-8"),
)
_BATCH_BUILD = ("sbt", "project pekko-server", "Test / compile", "Test / fullClasspath")
_BATCH_CLASSPATH = "server/target/streams/test/fullClasspath/_global/streams/export"
_SBT_CLASSPATH = "target/labdeck-classpath.txt"
# Of every project in the build, whether or not the root aggregates it or depends on it.
_SBT_BUILD = (
    "sbt",
    f'set TaskKey[Unit]("labdeckClasspath") := IO.writeLines(file("{_SBT_CLASSPATH}"), '
    "(Test / fullClasspath).?.all(ScopeFilter(inAnyProject)).value.flatten.flatten"
    ".map(_.data.toString))",
    "labdeckClasspath",
)
_GRADLE_CLASSPATH = "build/labdeck-classpath.txt"
_GRADLE_TASK = (
    *("--no-daemon", "--no-parallel", "--console=plain", "--init-script"),
    *(str(Path(__file__).with_name("classpath.gradle")), "labdeckClasspath"),
)
_LISTED_AFRESH = (_MAVEN_CLASSPATH, _SBT_CLASSPATH, _GRADLE_CLASSPATH)
_TEST_FOLDERS = ("test", "tests", "src/test", "[!.]*/src/test", "[!.]*/[!.]*/src/test")


class Project(Record):
    """Paths are relative to `repo`."""

    repo: Path
    sources: tuple[str, ...]
    test_sources: tuple[str, ...]
    build: tuple[str, ...] = ()
    classpath_files: tuple[str, ...] = ()
    class_folders: tuple[str, ...] = ()
    """The project's own output, where the build's classpath lists only its dependencies."""
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    max_mib: int = Freeze().max_mib
    jars: frozenset[str] = frozenset()
    """Those that were given as its classpath, and so are frozen already."""


def describe_project(repo: Path, settings: Freeze, *, whole: bool = False) -> Project:
    """The defaults for the kind of project in `repo`, with its own overrides or else `settings`.

    `whole` takes all of the folder even where the batch tools would take a part.
    """
    if not repo.is_dir():
        raise BadInput(f"{repo}: not a folder")
    if (own := repo / PROJECT_SETTINGS_NAME).exists():
        settings = convert(read_toml(own), ProjectSettings, str(own)).freeze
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
        sources or ((".",) if whole else usual.sources),
        tests,
        usual.build if settings.build is None else settings.build,
        (os.path.normpath(settings.classpath_file),)
        if settings.classpath_file
        else usual.classpath_files,
        () if settings.classpath_file else usual.class_folders,
        tuple(map(_checked_pattern, _inside_repo("include", settings.include))),
        settings.exclude,
        settings.max_mib,
    )


def _inside_repo(setting: str, roots: Iterable[str]) -> tuple[str, ...]:
    paths = [PurePosixPath(root) for root in roots]
    for path in paths:
        if path.is_absolute() or ".." in path.parts:
            raise BadInput(f"freeze.{setting}: {path} must be a path inside the repo")
    return tuple(map(str, paths))


def _checked_pattern(pattern: str) -> str:
    if pattern == ".":
        raise BadInput("freeze.include: name files or folders in the repo, and not all of it")
    if any("**" in part and part != "**" for part in pattern.split("/")):
        raise BadInput(f"freeze.include: in {pattern}, ** must stand alone, as in src/**/*.py")
    return pattern


def _usual_project(repo: Path) -> Project:
    if (repo / "pom.xml").is_file():
        modules = list(_maven_modules(repo, PurePosixPath()))

        def in_each(*names: str) -> tuple[str, ...]:
            return tuple(str(module / name) for module in modules for name in names)

        return Project(
            repo,
            (".",),
            in_each("src/test"),
            _MAVEN_BUILD,
            in_each(_MAVEN_CLASSPATH),
            in_each("target/test-classes", "target/classes"),
        )
    tests = tuple(
        sorted(str(it.relative_to(repo)) for one in _TEST_FOLDERS for it in repo.glob(one))
    )
    if (repo / "build.sbt").is_file():
        if _is_the_batch_tools_project(repo):  # Their choice of files, so the digests are equal.
            sources = ("server/src", "project", "build.sbt")
            return Project(repo, sources, ("server/src/test",), _BATCH_BUILD, (_BATCH_CLASSPATH,))
        return Project(repo, (".",), tests, _SBT_BUILD, (_SBT_CLASSPATH,))
    if any(repo.glob("*.gradle")) or any(repo.glob("*.gradle.kts")):
        gradle = "./gradlew" if os.access(repo / "gradlew", os.X_OK) else "gradle"
        return Project(repo, (".",), tests, (gradle, *_GRADLE_TASK), (_GRADLE_CLASSPATH,))
    return Project(repo, (".",), tests)


def _is_the_batch_tools_project(repo: Path) -> bool:
    """Another build may have a module named `server` too."""
    definition = (repo / "build.sbt").read_text(errors="replace")
    is_theirs = "pekko-server" in definition or not re.search(r"\b[pP]roject\b", definition)
    return is_theirs and (repo / "server/src").is_dir()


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
            f"{project.repo} is no Maven, Gradle or sbt project, so it has no classpath: freeze it "
            "with --classpath, or set freeze.build and freeze.classpath_file "
            f"in {PROJECT_SETTINGS_NAME}"
        )
    environment = {**os.environ, **await java_environment(lab, any_release=True)}
    argv = [str(await _build_tool(lab, project, environment["PATH"])), *project.build[1:]]
    # A module that has left the build must not linger on the classpath.
    for name in project.classpath_files:
        if name.endswith(_LISTED_AFRESH):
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
    if tool := BUILD_TOOLS.get(name):
        return await find_program(lab, tool)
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
