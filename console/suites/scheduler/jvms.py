"""The admins and executors, each a worker of the run."""

import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import msgspec

from console.base.errors import LabError
from console.base.files import private_folder
from console.lab.slots.registry import ProcessKind
from console.runs.case import CaseRun
from console.runs.worker import WorkerProcess
from console.suites.scheduler.inputs import Frozen
from console.suites.scheduler.observations import Marker
from console.system.ports import HOST
from console.system.tools import end_of_log
from probes.host.sockets import sockets_of
from probes.records import Address, Record, is_loopback

LOGGING = Path(__file__).with_name("logback.xml")
CALL_SECONDS = 10
"""The longest timeout between admin and executor. With xxl-job's 3 s, a busy host fails calls."""
POOL_SIZE = 4
"""Connections for each admin. xxl-job's own 30 are more than a slot's server allows."""
_JVM_FLAGS = (
    *("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"),
    *("-Duser.timezone=UTC", "-Dfile.encoding=UTF-8", "-Djava.net.preferIPv4Stack=true"),
    # The admin needs this as well as `logging.config`: Logback starts before Spring does.
    f"-Dlogback.configurationFile={LOGGING}",
)


class Launch(Record):
    """What every JVM of a run is started from."""

    case: CaseRun
    java: Path
    files: Frozen
    scratch: Path
    """Private, and never published."""


class Jvm:
    """One role. It can be started again after it has ended, on the same port."""

    kind: ClassVar[ProcessKind]

    def __init__(self, launch: Launch, name: str, port: int) -> None:
        self.name = name
        self.port = port
        self.url = f"http://{HOST}:{port}/"
        self.folder = private_folder(launch.scratch / name)
        self._launch = launch
        self._worker: WorkerProcess | None = None
        self._starts = 0
        self._should_live = False

    @property
    def alive(self) -> bool:
        return self._worker is not None and self._worker.running

    @property
    def pid(self) -> int | None:
        return self._worker.pid if self._worker and self.alive else None

    def may_exit(self) -> None:
        self._should_live = False

    def terminate(self) -> None:
        self._signal(signal.SIGTERM)

    async def kill(self) -> None:
        self._signal(signal.SIGKILL)
        if self._worker:
            await self._worker.wait()

    def check_alive(self) -> None:
        if self._worker and self._should_live and not self.alive:
            outcome = self._worker.outcome
            ending = end_of_log(outcome.raw_log, only="ERROR|Error|Exception")
            raise LabError(f"{self.name} exited with {outcome.exit_code}: {ending}")

    def check_listeners(self) -> None:
        """Record where it listens, and refuse to go on if another host could reach it."""
        sockets = sockets_of(self._worker.pid) if self._worker else []
        listening = [each for each in sockets if each.state == "listen"]
        places = sorted(f"{each.local_address}:{each.local_port}" for each in listening)
        self._launch.case.run.memo.setdefault("listeners", {})[self.name] = places
        if not listening or not all(is_loopback(each.local_address) for each in listening):
            raise LabError(f"{self.name} should listen on loopback alone, but listens on {places}")

    def _signal(self, number: int) -> None:
        self.may_exit()
        if self._worker:
            self._worker.signal(number)

    async def _spawn(self, arguments: Sequence[str | Path], env: Mapping[str, str]) -> None:
        self._starts += 1
        self._worker = await self._launch.case.spawn(
            [self._launch.java, *_JVM_FLAGS, f"-Djava.io.tmpdir={self.folder}", *arguments],
            env=env,
            cwd=self.folder,
            log_name=f"logs/{self.name}{'' if self._starts == 1 else f'.{self._starts}'}.log",
            kind=self.kind,
            label=self.name,
        )
        self._should_live = True


class Admin(Jvm):
    kind = "admin"

    async def start(self, database: Address, dead_port: int) -> None:
        # The server is on loopback, so its key can be trusted and TLS would only cost CPU.
        url = (
            f"jdbc:mysql://{database.host}:{database.port}/{database.database}"
            "?characterEncoding=UTF-8&autoReconnect=true&serverTimezone=UTC"
            "&sslMode=DISABLED&allowPublicKeyRetrieval=true"
        )
        settings = {
            "server.address": HOST,
            "server.port": self.port,
            "spring.datasource.url": url,
            "spring.datasource.username": database.user,
            "spring.datasource.hikari.minimum-idle": POOL_SIZE,
            "spring.datasource.hikari.maximum-pool-size": POOL_SIZE,
            "spring.mail.host": HOST,
            "spring.mail.port": dead_port,
            "spring.main.banner-mode": "off",
            "spring.main.log-startup-info": "false",
            "logging.config": f"file:{LOGGING}",
            "xxl.job.i18n": "zh_CN",
            "xxl.job.timeout": CALL_SECONDS,
        }
        options = (f"--{name}={value}" for name, value in settings.items())
        await self._spawn(
            ["-Xmx256m", "-jar", self._launch.files.admin_jar, *options],
            {"SPRING_DATASOURCE_PASSWORD": database.password},
        )


class Executor(Jvm):
    kind = "executor"

    def __init__(
        self, launch: Launch, group: str, label: str, port: int, settings: Mapping[str, str]
    ) -> None:
        super().__init__(launch, f"{group}-{label}", port)
        self.label = label
        self._marker_file = private_folder(launch.case.staging / "markers") / f"{self.name}.jsonl"
        self._marker_file.touch()
        self._settings = {
            **settings,
            "NAME": label,
            "GROUP": group,
            "PORT": port,
            "TIMEOUT": CALL_SECONDS,
            "LOGS": self.folder,
            "MARKERS": self._marker_file,
        }

    async def start(self) -> None:
        files = self._launch.files
        # Spring's launcher lends our classes the libraries nested in the admin jar.
        arguments: list[str | Path] = [
            "-Xmx64m",
            *(f"-Dloader.path={files.executor_jar}", "-Dloader.main=labdeck.scheduler.Executor"),
            *("-cp", files.admin_jar, "org.springframework.boot.loader.launch.PropertiesLauncher"),
        ]
        await self._spawn(arguments, {f"EXECUTOR_{k}": str(v) for k, v in self._settings.items()})

    def markers(self) -> list[Marker]:
        whole_lines = self._marker_file.read_bytes().rpartition(b"\n")[0]
        return msgspec.json.Decoder(Marker).decode_lines(whole_lines)

    def spool_files(self) -> int:
        return len(list(self.folder.glob("callbacklogs/*")))
