"""The suite's cases, and which of them a run takes."""

import math
from collections.abc import Sequence
from typing import Literal

import msgspec

from console.base.errors import BadInput
from console.watch.attribution.dumps import heartbeat_period
from probes.records import Record

Mode = Literal["init", "observe", "observe-sdk"]
Tls = Literal["preferred", "required", "disabled"]
Fault = Literal["kill", "hold-close", "restart", "blind"]

LAB_KEEPALIVE_SECONDS = 60
LAB_QUIET_SECONDS = 10
_LONGEST_QUIET_SECONDS = 90
_DELIVERY_SECONDS = 3
_ROUND = "-round-"


class Outcome(Record):
    """How a case with a fault should end, in the names of findings."""

    must_find: tuple[str, ...]
    may_find: tuple[str, ...] = ()


OUTCOMES: dict[Fault, Outcome] = {
    "kill": Outcome(("worker_killed", "release_unknown"), ("quiet_source_changed",)),
    "hold-close": Outcome(("release_unknown",)),
    "blind": Outcome(("release_unknown", "ownership_unproven")),
    # The worker may or may not need its lost connection again, and a restart begins a new binlog.
    "restart": Outcome(
        ("release_unknown",), ("worker_failed", "engine_failed", "quiet_source_changed")
    ),
}


class Case(Record):
    name: str
    mode: Mode
    namespace: str
    """Cases of one namespace share a schema and a capture id, and so run in order on one slot."""
    lane: int
    heartbeat_ms: int = 0
    resumes: bool = False
    witness: bool = False
    tls: Tls = "preferred"
    fault: Fault | None = None

    def quiet_seconds(self, keepalive: float) -> int:
        """The usual 10 and 60 s, or less where a short keepalive brings the server's heartbeat."""
        if self.fault == "kill":
            return _LONGEST_QUIET_SECONDS  # The kill ends it, and must not come too late.
        outlasting = math.ceil(max(keepalive, heartbeat_period(keepalive) + _DELIVERY_SECONDS))
        return outlasting if self.resumes else min(LAB_QUIET_SECONDS, outlasting)


def _extra(name: str, lane: int, tls: Tls = "preferred", fault: Fault | None = None) -> list[Case]:
    return [
        Case(f"{name}-init", "init", name, lane),
        Case(name, "observe", name, lane, 1000, tls=tls, fault=fault),
    ]


_SHARED = (
    Case("cold-init", "init", "cold", 0),
    Case("warm-init", "init", "warm", 0),
    Case("first-heartbeat-0", "observe", "cold", 0),
    Case("first-heartbeat-1000", "observe", "warm", 0, 1000, witness=True),
    Case("resume-heartbeat-1000", "observe", "warm", 0, 1000, resumes=True),
    Case("resume-heartbeat-0", "observe", "warm", 0, resumes=True),
)
_SDK = (
    Case("sdk-init", "init", "sdk", 1),
    Case("sdk-first-heartbeat-1000", "observe-sdk", "sdk", 1, 1000),
    Case("sdk-resume-heartbeat-0", "observe-sdk", "sdk", 1, resumes=True),
    Case("sdk-resume-heartbeat-1000", "observe-sdk", "sdk", 1, 1000, resumes=True),
)
_EXTRA = (
    *_extra("tls-on", 0, tls="required"),
    *_extra("tls-off", 1, tls="disabled"),
    *_extra("worker-killed", 0, fault="kill"),
    *_extra("close-never-returns", 1, fault="hold-close"),
    *_extra("observer-without-process", 0, fault="blind"),
    *_extra("server-restarted", 1, fault="restart"),
)
CASES = (*_SHARED, *_SDK, *_EXTRA)
GROUPS = {
    "all": (*_SHARED, *_SDK),
    "shared": _SHARED,
    "cold": tuple(case for case in _SHARED if case.namespace == "cold"),
    "warm": tuple(case for case in _SHARED if case.namespace == "warm"),
    "sdk": _SDK,
    "extra": _EXTRA,
}
BATCH_SUITES = (
    *([case.name for case in GROUPS[group]] for group in ("cold", "warm", "shared")),
    ["warm-init", *(case.name for case in _SDK[1:])],
)
"""The lists of cases that the batch runner can be asked for."""


def select_cases(names: Sequence[str], repeat: int = 1) -> list[Case]:
    """The named cases and groups with all that they build on, `repeat` times from fresh state."""
    choices = {**{case.name: (case,) for case in CASES}, **GROUPS}
    for name in names:
        if name not in choices:
            cases = ", ".join(case.name for case in CASES if case.mode != "init")
            raise BadInput(
                f"--cases: no capture case {name!r}; the cases are {cases}; "
                f"the groups are {', '.join(GROUPS)}"
            )
    wanted = [case for name in names or ["all"] for case in choices[name]]
    chosen = [case for case in CASES if any(_needs(each, case) for each in wanted)]
    lanes = sorted({case.lane for case in chosen})
    return [
        msgspec.structs.replace(
            case,
            name=_in_round(case.name, number),
            namespace=_in_round(case.namespace, number),
            lane=lanes.index(case.lane),
        )
        for number in range(1, repeat + 1)
        for case in chosen
    ]


def without_round(name: str) -> str:
    return name.partition(_ROUND)[0]


def round_of(name: str) -> int:
    return int(name.partition(_ROUND)[2] or 1)


def _in_round(name: str, number: int) -> str:
    return name if number == 1 else f"{name}{_ROUND}{number}"


def _needs(case: Case, other: Case) -> bool:
    if case.namespace != other.namespace:
        return False
    return other is case or other.mode == "init" or (case.resumes and not other.resumes)
