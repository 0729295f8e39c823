"""Starting a capture worker, under the batch runner's arguments and environment."""

import os
import zipfile
from pathlib import Path

from console.base.errors import BadInput
from console.batch.variables import exclusive_use_variables
from console.lab.candidates.candidate import Candidate
from console.runs.case import CaseRun
from console.runs.worker import WorkerProcess
from console.suites.capture.cases import LAB_QUIET_SECONDS, Case
from console.suites.capture.driving.namespaces import Namespace
from console.system.programs import find_program
from probes.records import Record

WORKER_PROJECT = Path(__file__).parents[1] / "worker"
OWN_MAIN_CLASS = "labdeck.capture.Worker"
LAB_MAIN_CLASS = "cn.xuyinyin.magic.workflow.integration.CaptureAdmissionReleaseProbe"


class Launcher(Record):
    main_class: str
    keepalive_seconds: float

    def quiet_seconds(self, spec: Case) -> int:
        """The batch tools' worker accepts no window below its own shortest."""
        shortest = 0 if self.main_class == OWN_MAIN_CLASS else LAB_QUIET_SECONDS
        return max(shortest, spec.quiet_seconds(self.keepalive_seconds))

    async def start(self, case: CaseRun, spec: Case, namespace: Namespace) -> WorkerProcess:
        assert case.run.candidate is not None
        classpath = os.pathsep.join(map(str, case.run.candidate.classpath))
        java = await find_program(case.run.lab, "java")
        jvm = (java, "-Xmx512m", "-Duser.timezone=UTC", "-cp", classpath, self.main_class)
        arguments = (spec.mode, namespace.schema, namespace.capture, str(spec.heartbeat_ms))
        return await case.spawn(
            (*jvm, *arguments, case.staging),
            env={
                **exclusive_use_variables(case.slot.source.uuid, case.slot.state.uuid),
                "CAPTURE_PROBE_WITNESS": str(int(spec.witness)),
                "CAPTURE_PROBE_QUIET_SECONDS": str(self.quiet_seconds(spec)),
                "CAPTURE_PROBE_KEEPALIVE_MS": str(round(self.keepalive_seconds * 1000)),
                "CAPTURE_PROBE_TLS": spec.tls,
                "CAPTURE_PROBE_HOLD_CLOSE": str(int(spec.fault == "hold-close")),
            },
            kind="jvm",
            keepalive_seconds=self.keepalive_seconds,
        )


def main_class_in(candidate: Candidate, named: str | None) -> str:
    """The named class, or else whichever known worker the candidate holds."""
    wanted = [named] if named else [OWN_MAIN_CLASS, LAB_MAIN_CLASS]
    for jar in filter(zipfile.is_zipfile, candidate.classpath):
        with zipfile.ZipFile(jar) as archive:
            members = set(archive.namelist())
        for name in wanted:
            if f"{name.replace('.', '/')}.class" in members:
                return name
    raise BadInput(
        f"{candidate.path}: its jars hold no class {' or '.join(wanted)}; "
        "name its worker with --main-class"
    )
