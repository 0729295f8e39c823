"""One attempt at a claimed run: its lease, and how it ends whatever happens to the work."""

import asyncio
import time
from collections.abc import Sequence

from console.base.errors import LabError
from console.rules.ledger import artifacts, runs
from console.rules.ledger.database import LedgerTrouble
from console.rules.ledger.records import Artifact, Handoff, Report, RuleRun, RunFailure, RunState
from console.rules.plans.tally import Violation
from console.rules.storage import Storage

BEAT_SECONDS = 0.5
LAST_BEAT_SECONDS = 5.0
"""A beat that is late gets this long all the same: the run may still be nobody else's."""


class LeaseLost(LabError):
    """The run is no longer this attempt's to change."""


class Failed(LabError):
    def __init__(self, failure: RunFailure, message: str) -> None:
        super().__init__(message)
        self.failure = failure


class Attempt:
    def __init__(self, storage: Storage, run: RuleRun) -> None:
        self.storage = storage
        self.run = run
        self.vitals = runs.Vitals()
        self.proposed = False
        """Its results are pending, so from here on they may exist without its knowing."""

    async def keep_lease(self) -> runs.Beat:
        """Send heartbeats until there is a reason to stop working."""
        lease = self.storage.settings.lease_seconds
        held_until = time.monotonic() + lease
        while True:
            await asyncio.sleep(min(BEAT_SECONDS, lease / 4))
            sent = time.monotonic()
            try:
                async with asyncio.timeout(max(held_until - sent, LAST_BEAT_SECONDS)):
                    beat = await runs.beat(self.storage.ledger, self.run, self.vitals, lease)
            except (LedgerTrouble, TimeoutError):
                if time.monotonic() < held_until:
                    continue
                return "lost"
            if beat != "held":
                return beat
            held_until = sent + lease

    async def record(
        self, report: Report, sample: tuple[Violation, ...], handoffs: Sequence[Handoff] = ()
    ) -> list[Artifact]:
        """Save the report, and the results as pending. Only then may they be written."""
        keep = self.storage.settings.keep_seconds
        async with self.storage.ledger.transaction() as connection:
            if not await runs.hold(connection, self.run):
                raise LeaseLost
            await runs.record_report(connection, self.run, report, sample, keep)
            await runs.record_vitals(connection, self.run, self.vitals)
            if not handoffs:
                return []
            self.proposed = True
            return await artifacts.propose(connection, self.run, handoffs, keep)

    async def end(
        self, state: RunState, failure: RunFailure | None = None, message: str | None = None
    ) -> bool:
        """Say whether the run was still this attempt's to end."""
        async with self.storage.ledger.transaction() as connection:
            if held := await runs.hold(connection, self.run):
                await runs.record_vitals(connection, self.run, self.vitals)
                await runs.end(connection, self.run, state, failure, message)
            return held

    async def cancel(self) -> bool:
        return await self.end("cancelled", "cancelled", "it was cancelled")

    async def give_up(self, failure: RunFailure, message: str) -> bool:
        """End in a way that lets another attempt follow."""
        if self.proposed:
            return await self.end("commit_unknown", None, message)
        return await self.end("failed", failure, message)
