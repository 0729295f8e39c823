"""Every rule, and what applies them to snapshots as they come."""

from msgspec.structs import replace

from console.base.redaction import SECRETS
from console.watch.diagnosis.blame import blamed
from console.watch.diagnosis.connections import full_servers, leaks
from console.watch.diagnosis.dumps import lingering_dumps
from console.watch.diagnosis.heaps import filling_heaps, thrashing_collectors
from console.watch.diagnosis.locks import deadlocks, lock_waits
from console.watch.diagnosis.recent import Recent, Rule
from console.watch.diagnosis.servers import restarts, stuck_replicas
from console.watch.snapshot import Diagnosis, Snapshot

RULES: tuple[Rule, ...] = (
    # In the order in which they are shown: what stops work comes before what may.
    restarts,
    lock_waits,
    full_servers,
    stuck_replicas,
    deadlocks,
    leaks,
    filling_heaps,
    thrashing_collectors,
    lingering_dumps,
)
TRENDS = ("connection_leak", "heap_full", "gc_thrash")
"""The kinds that no single snapshot shows."""


def diagnose(recent: Recent) -> tuple[Diagnosis, ...]:
    earlier = recent.past[-1].diagnoses if recent.past else ()
    since = {it.key: it.since_ns for it in earlier}
    found = [blamed(it, recent.now) for rule in RULES for it in rule(recent)]
    known = {(it.kind, it.server, it.case) for it in found}
    told = (it for run in recent.now.runs if run.state == "running" for it in run.trends)
    found += [it for it in told if (it.kind, it.server, it.case) not in known]
    return tuple(
        replace(
            it,
            message=SECRETS.text(it.message),
            since_ns=it.since_ns or since.get(it.key) or recent.now.taken_ns,
        )
        for it in found
    )


class Diagnostician:
    def __init__(self) -> None:
        self._recent: Recent | None = None

    def diagnosed(self, snapshot: Snapshot) -> Snapshot:
        recent = self._recent.followed_by(snapshot) if self._recent else Recent(snapshot)
        self._recent = recent._replace(now=replace(snapshot, diagnoses=diagnose(recent)))
        return self._recent.now
