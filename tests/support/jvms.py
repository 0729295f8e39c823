"""Real JVMs for tests and benchmarks, on the oldest supported JDK and the newest at hand."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

PATIENT = Path(__file__).with_name("java") / "Patient.java"
COLLECTORS = {"G1": "G1GC", "Serial": "SerialGC", "Parallel": "ParallelGC", "ZGC": "ZGC"}


@cache
def jdks():
    """Their `bin` folders, by feature release, from 17 up."""
    compilers = [*Path("/usr/lib/jvm").glob("*/bin/javac"), shutil.which("javac")]
    found = {}
    for folder in {Path(it).resolve().parent for it in compilers if it}:
        release = folder.parent / "release"
        version = release.exists() and re.search(r'JAVA_VERSION="(\d+)', release.read_text())
        if version and int(version[1]) >= 17:
            found[int(version[1])] = folder
    assert found, "no JDK 17 or later was found; scripts/setup installs one"
    return found


def jdk(which="oldest"):
    return jdks()[{"oldest": min, "newest": max}[which](jdks())]


def compile_patient(folder):
    subprocess.run([jdk() / "javac", "-d", folder, PATIENT], check=True)
    return folder


@pytest.fixture(scope="session")
def patient_classes(tmp_path_factory):
    return compile_patient(tmp_path_factory.mktemp("patient"))


def patient_command(classes, *words, options=(), which="oldest"):
    java = jdk(which) / "java"
    return [str(it) for it in (java, "-Xmx64m", *options, "-cp", classes, "Patient", *words)]


@contextmanager
def patient(classes, *words, options=(), which="oldest"):
    """A running Patient that has said it is ready."""
    command = patient_command(classes, *words, options=options, which=which)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            assert "ready\n" in iter(process.stdout.readline, ""), "the JVM ended at once"
            yield process
        finally:
            process.kill()


def line_of(marker):
    lines = PATIENT.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if marker in line)


def patient_project(lab, classes, **jobs):
    """Arguments for `labdeck`. A job has `words` and `options` for Patient, or its `argv`."""
    project = lab.folder / "patient"
    project.mkdir()
    shutil.copy(PATIENT, project)
    for name, job in jobs.items():
        options = ["-XX:-CreateCoredumpOnCrash", *job.pop("options", ())]
        job.setdefault("argv", patient_command(classes, *job.pop("words", ()), options=options))
        job["case_id"] = name
    (project / "jobs.json").write_text(json.dumps(list(jobs.values())))
    return ["run", "command", "--repo", project, "--jobs", project / "jobs.json"]
