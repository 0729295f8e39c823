"""Freezing a project into a candidate."""

import asyncio
import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from console.base.drafts import draft_folder, put_in_place
from console.base.errors import BadInput, LabError
from console.base.files import READ_ONLY, entries_under, expanded, json_bytes, publish
from console.base.hashing import own_code_sha256, sha256_bytes, sha256_file
from console.base.text import counted
from console.config import Freeze
from console.lab.actions.registry import action
from console.lab.candidates import candidate
from console.lab.candidates.automatic import automatic_folder, keep_automatic
from console.lab.candidates.builds import Project, build, describe_project
from console.lab.candidates.copying import write_jar, write_zip
from console.lab.candidates.git import read_checkout
from console.lab.candidates.kinds import is_lab
from console.lab.candidates.listing import (
    CandidateRow,
    describe_candidate,
    known_candidates,
    remember_candidate,
)
from console.lab.candidates.selection import Selection, left_out_text, select_files
from console.lab.candidates.stock import Stock
from console.lab.context import Lab
from console.system.cache import cache_folder, made_once
from console.system.programs import java_release


@action
async def freeze(
    lab: Lab, *, repo: Path, output: Path | None = None, classpath: tuple[Path, ...] = ()
) -> CandidateRow:
    """Copy `repo` into the new folder `output`, with its `classpath`, or with what it builds."""
    project = _project(lab, repo)
    output = (expanded(output) if output else _dated_folder(lab)).resolve()
    path = await _freeze(lab, project, output, [expanded(it).resolve() for it in classpath])
    remember_candidate(lab, path)
    return describe_candidate(path)


async def freeze_for_run(
    lab: Lab, repo: Path, *, needs_classpath: bool, parent: Path | None = None
) -> candidate.Candidate:
    """An automatic candidate, in the lab unless under `parent`. An equal one is used again."""
    project = _project(lab, repo, whole=True)
    logs = cache_folder() / "builds" if parent else automatic_folder(lab)
    parent = (parent or automatic_folder(lab)).resolve()
    candidate.check_runnable_folder(parent)
    source = await _read_source(project)
    parent.mkdir(parents=True, exist_ok=True)
    log = logs / f"{project.repo.name}-build" / "build.log"
    classpath = await _built(lab, project, log) if needs_classpath else []
    with draft_folder(parent) as draft:
        recorded = await _fill(lab, project, source, classpath, draft, parent)
        frozen = await asyncio.to_thread(keep_automatic, draft, recorded, parent)
    lab.progress(f"Froze {project.repo} ({summary_of(describe_candidate(frozen.path))})")
    if left_out := left_out_text(recorded.left_out or {}):
        lab.progress(f"Left out: {left_out}")
    return frozen


def summary_of(row: CandidateRow) -> str:
    parts = [counted(row.files, "file"), *[counted(row.jars, "jar")] * bool(row.jars)]
    return ", ".join([*parts, str(row.git)] if row.git else parts)


def _project(lab: Lab, repo: Path, *, whole: bool = False) -> Project:
    repo = expanded(repo).resolve()
    project = describe_project(repo, lab.config.freeze, whole=whole)
    advice = "go to the project's own folder, or name it with --repo"
    if Path.home().resolve().is_relative_to(repo):
        raise BadInput(f"{repo} is your home folder, or holds it; {advice}")
    is_this_lab = lab.has_pool and (
        repo in (lab.pool.runtime_root.parent, lab.output_root.resolve())
        or repo.is_relative_to(lab.pool.runtime_root)
    )
    if "." in project.sources and (is_this_lab or is_lab({it.name for it in repo.iterdir()})):
        raise BadInput(f"{repo} is a lab's own folder, with its servers' data; {advice}")
    return project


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


class _Source(NamedTuple):
    selection: Selection
    manifest: dict[str, str]


async def _read_source(project: Project) -> _Source:
    selection = await asyncio.to_thread(select_files, project, await read_checkout(project.repo))
    files = selection.files.items()
    return _Source(
        selection, await asyncio.to_thread(lambda: {n: sha256_file(p) for n, p in files})
    )


async def _built(lab: Lab, project: Project, log: Path) -> list[Path]:
    log.parent.parent.mkdir(parents=True, exist_ok=True)
    if classpath := await build(lab, project, log):
        return classpath
    raise LabError(f"the build of {project.repo} made no classes and has no dependencies")


async def _freeze(lab: Lab, project: Project, output: Path, classpath: Sequence[Path]) -> Path:
    _check_output(output, ())
    inside = (it for it in classpath if it.is_relative_to(project.repo) and it.suffix == ".jar")
    project = replace(project, jars=frozenset(str(it.relative_to(project.repo)) for it in inside))
    source = await _read_source(project)
    output.parent.mkdir(parents=True, exist_ok=True)
    if project.build and not classpath:
        classpath = await _built(
            lab, project, output.with_name(f"{output.name}-build") / "build.log"
        )
    _check_output(output, classpath)
    with draft_folder(output.parent) as draft:
        recorded = await _fill(lab, project, source, classpath, draft, output.parent)
        recorded = replace(recorded, classpath=tuple(str(output / it) for it in recorded.classpath))
        publish(draft / candidate.CANDIDATE_FILE, json_bytes(recorded), READ_ONLY)
        _check_output(output, ())
        put_in_place(draft, output)
    return output / candidate.CANDIDATE_FILE


async def _fill(
    lab: Lab,
    project: Project,
    source: _Source,
    classpath: Sequence[Path],
    draft: Path,
    parent: Path,
) -> candidate.CandidateFile:
    """Write the jars and source.zip. The record names the jars without their folder."""
    for entry in classpath:
        if not entry.is_dir() and not entry.is_file():
            raise BadInput(f"{entry}: on the classpath, but neither a file nor a folder")
    stock = Stock(known_candidates(lab, parent) if classpath else ())
    jars = await _write_jars(lab, classpath, draft, stock)
    if classpath:
        await _check_no_new_sources(project, source)
    zipped = await asyncio.to_thread(_write_sources, project, source, draft)
    digests = candidate.source_digests(source.manifest, project.test_sources)
    return candidate.CandidateFile(
        artifacts={**jars, candidate.SOURCE_ZIP: zipped},
        classpath=tuple(jars),
        source_manifest=source.manifest,
        source_sha256=digests["source_sha256"],
        test_sha256=digests["test_sha256"],
        production_sha256=digests["production_sha256"],
        tool_sha256=own_code_sha256(),
        version=1,
        test_sources=project.test_sources,
        repo=str(project.repo),
        created_ns=time.time_ns(),
        git=source.selection.git,
        left_out=dict(source.selection.left_out),
    )


def _check_output(output: Path, inputs: Sequence[Path]) -> None:
    if output.exists():
        raise BadInput(f"{output}: already exists, and a candidate goes into a new folder")
    candidate.check_runnable_folder(output)
    for folder in inputs:
        if folder.resolve() in output.parents:
            raise BadInput(f"{output}: inside {folder}, which is being frozen; put it elsewhere")


async def _write_jars(
    lab: Lab, classpath: Sequence[Path], folder: Path, stock: Stock
) -> dict[str, str]:
    threads, digests = ThreadPoolExecutor(candidate.HASHING_THREADS), {}
    try:
        names = (f"classpath-{index}.jar" for index in range(len(classpath)))
        copies = {
            name: threads.submit(write_jar, entry, folder / name, stock)
            for name, entry in zip(names, classpath, strict=True)
        }
        for done, (name, copy) in enumerate(copies.items()):
            if not copy.done():
                lab.progress("Copying the classpath", done, len(copies))
            digests[name] = await asyncio.wrap_future(copy)
    finally:
        threads.shutdown(cancel_futures=True)
    return digests


async def _check_no_new_sources(project: Project, source: _Source) -> None:
    """A build may leave files of its own, but a new one under `src` may have been compiled."""
    now = await asyncio.to_thread(select_files, project, await read_checkout(project.repo))
    for name in sorted(now.files.keys() - source.manifest.keys()):
        if "src" in name.split("/")[:-1]:
            raise _changed(project, name)


def _write_sources(project: Project, source: _Source, folder: Path) -> str:
    """The zip comes last, so that equal digests cover the build and the copying alike."""
    files = {name: path for name, path in source.selection.files.items() if path.exists()}
    zipped = write_zip(folder / candidate.SOURCE_ZIP, files)
    if changed := {name for name, _ in zipped.items() ^ source.manifest.items()}:
        raise _changed(project, min(changed))
    return sha256_file(folder / candidate.SOURCE_ZIP)


def _changed(project: Project, name: str) -> LabError:
    return LabError(f"{project.repo / name} changed during the freeze; freeze again")
