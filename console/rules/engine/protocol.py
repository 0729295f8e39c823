"""What a worker tells its parent, one JSON line each. The job goes the other way, on stdin."""

from console.rules.engine.job import Outcome, Phase
from probes.records import Record


class Entered(Record, tag=True):
    phase: Phase


class Finished(Record, tag=True):
    outcome: Outcome


class Crashed(Record, tag=True):
    place: str
    """The exception's class and line. Its message may quote a cell, so that stays behind."""


Event = Entered | Finished | Crashed
