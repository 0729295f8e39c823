"""One look inside a JVM."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from console.base.redaction import SECRETS
from console.evidence.causes.records import JvmThreads
from console.evidence.causes.sources import FrozenSource
from console.evidence.causes.threads import grouped
from console.system.attaching import thread_dump
from probes.host.jvm.dumps import parse_dump
from probes.host.jvm.socket_waits import tasks_by_port
from probes.host.sockets import client_endpoint
from probes.records import ProbeError, ProcessId, Session

_LONGEST_STATEMENT = 500


class Dump(NamedTuple):
    pid: int
    text: str
    tasks_by_port: Mapping[int, int]
    no_dump: str | None = None
    not_joined: str | None = None

    def threads(self, sessions: Iterable[Session], source: FrozenSource) -> JvmThreads:
        by_task = {
            self.tasks_by_port[client[1]]: _brief(session)
            for session in sessions
            if (client := client_endpoint(session)) and client[1] in self.tasks_by_port
        }
        groups = grouped(parse_dump(self.text), by_task, source)
        return JvmThreads(self.pid, groups, self.no_dump, self.not_joined)


async def dump_of(process: ProcessId, seconds: float) -> Dump:
    try:
        text = await thread_dump(process, seconds)
    except ProbeError as error:
        return Dump(process.pid, "", {}, no_dump=str(error))
    try:
        return Dump(process.pid, text, tasks_by_port(process.pid))
    except ProbeError as error:
        return Dump(process.pid, text, {}, not_joined=str(error))


def _brief(session: Session) -> Session:
    return replace(session, info=session.info and SECRETS.text(session.info)[:_LONGEST_STATEMENT])
