"""Freezing a project into a candidate."""

import asyncio
import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from console.base.drafts import draft_folder, put_in_place
from console.base.errors import BadInput, LabError
from console.base.files import READ_ONLY, entries_under, json_bytes, publish
from console.base.hashing import sha256_bytes, sha256_file
from console.config import Freeze
from console.lab.actions.registry import action
from console.lab.candidates import candidate
from console.lab.candidates.builds import Project, build, describe_project
from console.lab.candidates.copying import source_files, source_manifest, write_jar, write_zip
from console.lab.candidates.listing import CandidateRow, describe_candidate, remember_candidate
from console.lab.context import Lab
from console.system.cache import cache_folder, made_once
from console.system.programs import java_release


@action
async def freeze(
    lab: Lab, *, repo: Path, output: Path | None = None, classpath: tuple[Path, ...] = ()
) -> CandidateRow:
    """Build `repo`, unless its `classpath` is given, and copy both into the new folder `output`."""
    project = describe_project(repo.expanduser().resolve(), lab.config.freeze)
    output = (output.expanduser() if output else _dated_folder(lab)).resolve()
    path = await _freeze(lab, project, output, [it.expanduser().resolve() for it in classpath])
    remember_candidate(lab, path)
    return describe_candidate(path)


async def freeze_packaged(
    lab: Lab, project_folder: Path, name: str, extra_files: Mapping[str, Path | bytes] | None = None
) -> Path:
    """Freeze a Maven project that ships with labdeck, and return its candidate.json.

    It is built in the user's cache, with `extra_files` laid over it by relative path, and built
    again only when a file or the JDK's release changes.
    """
    files: dict[str, Path | bytes] = {**packaged_files(project_folder), **(extra_files or {})}
    digests = {
        relative: sha256_bytes(it) if isinstance(it, bytes) else sha256_file(it)
        for relative, it in files.items()
    }
    inputs = f"java{await java_release(lab)}-{candidate.manifest_digest(digests)[:16]}"
    folder = cache_folder().resolve() / "candidates" / f"{name}-{inputs}"

    async def make() -> None:
        write_files(folder / name, files)
        await _freeze(lab, describe_project(folder / name, Freeze()), folder / "candidate", ())

    return await made_once(folder, make) / "candidate" / candidate.CANDIDATE_FILE


def packaged_files(folder: Path) -> dict[str, Path]:
    named = ((path.relative_to(folder), path) for path in entries_under(folder))
    return {
        str(name): path for name, path in named if name.parts[0] not in ("target", "__pycache__")
    }


def write_files(folder: Path, files: Mapping[str, Path | bytes]) -> None:
    for relative, content in files.items():
        target = folder / relative
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content if isinstance(content, bytes) else content.read_bytes())


def _dated_folder(lab: Lab) -> Path:
    root = lab.output_root if lab.config_path else Path("output")
    return root / f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(2).hex()}-candidate"


async def _freeze(lab: Lab, project: Project, output: Path, classpath: Sequence[Path]) -> Path:
    _check_output(output, [project.repo / root for root in project.sources])
    manifest = await asyncio.to_thread(source_manifest, project)
    output.parent.mkdir(parents=True, exist_ok=True)
    if not classpath:
        classpath = await build(
            lab, project, output.with_name(f"{output.name}-build") / "build.log"
        )
    if not classpath:
        raise LabError(f"the build of {project.repo} made no classes and has no dependencies")
    for entry in classpath:
        if not entry.is_dir() and not entry.is_file():
            raise BadInput(f"{entry}: on the classpath, but neither a file nor a folder")
    _check_output(output, classpath)
    with draft_folder(output.parent) as unfinished:
        artifacts = await _write_jars(lab, classpath, unfinished)
        artifacts[candidate.SOURCE_ZIP] = await asyncio.to_thread(
            _write_sources, project, manifest, unfinished
        )
        recorded = _candidate_file(project, manifest, artifacts, output)
        publish(unfinished / candidate.CANDIDATE_FILE, json_bytes(recorded), READ_ONLY)
        _check_output(output, ())
        put_in_place(unfinished, output)
    return output / candidate.CANDIDATE_FILE


def _check_output(output: Path, inputs: Sequence[Path]) -> None:
    if output.exists():
        raise BadInput(f"{output}: already exists, and a candidate goes into a new folder")
    candidate.check_runnable_folder(output)
    for folder in inputs:
        if folder.resolve() in output.parents:
            raise BadInput(f"{output}: inside {folder}, which is being frozen; put it elsewhere")


async def _write_jars(lab: Lab, classpath: Sequence[Path], folder: Path) -> dict[str, str]:
    threads, digests = ThreadPoolExecutor(candidate.HASHING_THREADS), {}
    try:
        names = (f"classpath-{index}.jar" for index in range(len(classpath)))
        copies = {
            name: threads.submit(write_jar, entry, folder / name)
            for name, entry in zip(names, classpath, strict=True)
        }
        for done, (name, copy) in enumerate(copies.items()):
            if not copy.done():
                lab.progress("Copying the classpath", done, len(copies))
            digests[name] = await asyncio.wrap_future(copy)
    finally:
        threads.shutdown(cancel_futures=True)
    return digests


def _write_sources(project: Project, manifest: dict[str, str], folder: Path) -> str:
    """The zip comes last, so that equal digests cover the build and the copying alike."""
    zipped = write_zip(folder / candidate.SOURCE_ZIP, source_files(project))
    if changed := {name for name, _ in zipped.items() ^ manifest.items()}:
        raise LabError(f"{project.repo / min(changed)} changed during the freeze; freeze again")
    return sha256_file(folder / candidate.SOURCE_ZIP)


def _candidate_file(
    project: Project, manifest: dict[str, str], artifacts: dict[str, str], output: Path
) -> candidate.CandidateFile:
    digests = candidate.source_digests(manifest, project.test_sources)
    return candidate.CandidateFile(
        artifacts=artifacts,
        classpath=tuple(str(output / name) for name in artifacts if name != candidate.SOURCE_ZIP),
        source_manifest=manifest,
        source_sha256=digests["source_sha256"],
        test_sha256=digests["test_sha256"],
        production_sha256=digests["production_sha256"],
        tool_sha256=sha256_file(Path(__file__)),
        version=1,
        test_sources=project.test_sources,
        repo=str(project.repo),
        created_ns=time.time_ns(),
    )
