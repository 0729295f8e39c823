"""What a flow's credential may ask of a service: an execution's tokens, and its cancellation."""

import time
from typing import Annotated

from aiohttp import web
from msgspec import Meta

from console.base.errors import Refused
from console.rules.flows import Flow
from console.rules.ledger import credentials, executions, registry, runs
from console.rules.ledger.credentials import Credential
from console.rules.nodes import recovery
from console.rules.plans.format import Closed
from console.rules.publishing import pin_flow
from console.rules.service.answers import bearer_of, body_of, reply
from console.rules.service.tokens import BadToken, Signer
from console.rules.settings import RulesSettings
from console.rules.storage import Storage
from console.rules.tasks import checked_correlation, digest_of

WAIT_SECONDS = 6 * 3600
"""How long an orchestrator waits for one node while the services are busy or away."""


class Execution(Closed):
    correlation: str
    flow_digest: Annotated[str, Meta(max_length=64)] | None = None
    """Of the flow that the caller means to run, so that no node is left out unseen."""


def flow_digest(flow: Flow) -> str:
    return digest_of(flow)[:16]


def patience_seconds(settings: RulesSettings) -> int:
    """The longest that an orchestrator spends on one node."""
    return int(WAIT_SECONDS + settings.attempt_seconds + settings.lease_seconds)


class Executions:
    def __init__(self, storage: Storage, signer: Signer) -> None:
        self._storage, self._signer = storage, signer

    async def tokens(self, request: web.Request) -> web.Response:
        credential, asked = await self._asked(request)
        flow, ledger, scope = credential.flow, self._storage.ledger, self._storage.config.scope
        if asked.flow_digest not in (None, flow_digest(flow)):
            raise Refused(
                f"this credential was made for other nodes of the flow {flow.name}; "
                "after a change to a flow, export it and make its credential again"
            )
        latest = await pin_flow(self._storage, flow)
        version = await executions.begin(
            ledger, scope, flow.name, asked.correlation, latest.version
        )
        pinned = await registry.flow_at(ledger, scope, version) or latest
        expires = int(time.time()) + patience_seconds(self._storage.settings) * len(pinned.nodes)
        tasks = (pinned.task(scope, node.id, asked.correlation) for node in pinned.nodes)
        nodes = [
            {"node": it.node, "token": self._signer.mint(it, expires, credential.id)}
            for it in tasks
        ]
        return reply(200, flow=flow.name, correlation=asked.correlation, nodes=nodes)

    async def cancel(self, request: web.Request) -> web.Response:
        credential, asked = await self._asked(request)
        ledger, scope = self._storage.ledger, self._storage.config.scope
        open_runs = await executions.cancel(ledger, scope, credential.flow.name, asked.correlation)
        for run_id in open_runs:
            if run := await runs.read(ledger, scope, run_id):
                await recovery.cancel(self._storage, run)
        return reply(200, correlation=asked.correlation, cancelled=open_runs)

    async def _asked(self, request: web.Request) -> tuple[Credential, Execution]:
        secret = bearer_of(request, "a flow's credential")
        found = await credentials.with_secret(
            self._storage.ledger, self._storage.config.scope, secret
        )
        if found is None:
            raise BadToken("that is not a credential of this deployment and environment")
        if found.revoked:
            raise BadToken(f"the credential {found.id} was revoked")
        asked = await body_of(request, Execution)
        checked_correlation(asked.correlation)
        return found, asked
