"""The rule service's routes. All that it knows of a run is in the ledger."""

import asyncio
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from aiohttp import web

from console.base.errors import LabError, Refused, Unknown
from console.base.waiting import came_true, stopped
from console.rules.ledger import credentials, executions, runs
from console.rules.ledger.records import RuleRun
from console.rules.nodes import recovery
from console.rules.nodes.execution import Answer, Caller, execute_node
from console.rules.service import answers
from console.rules.service.answers import Busy, NotYours, answer, reply, status_of
from console.rules.service.executions import Executions
from console.rules.service.tokens import BadToken, Claims, Signer
from console.rules.storage import Storage

MAX_OPEN_CALLS = 512
HEALTH_SECONDS = 5
_CLOSING = "this service is shutting down; ask another"


class Service:
    def __init__(self, storage: Storage, log: Callable[[str], None]) -> None:
        self._storage = storage
        self._log = log
        self._signer = Signer(storage.config.key_file)
        self._workers = storage.settings.service.workers
        self._busy = 0
        self._closing = False
        self._calls: set[asyncio.Task[Answer]] = set()
        self._checking: asyncio.Task[bool] | None = None

    def application(self) -> web.Application:
        app = web.Application(
            client_max_size=answers.MAX_BODY_BYTES, middlewares=[answers.errors_as_json]
        )
        by_credential = Executions(self._storage, self._signer)
        app.router.add_post("/v1/tokens", by_credential.tokens)
        app.router.add_post("/v1/cancel", by_credential.cancel)
        app.router.add_post("/v1/runs", self._start)
        app.router.add_get("/v1/runs/{run}", self._read)
        app.router.add_post("/v1/runs/{run}/cancel", self._cancel)
        app.router.add_get("/healthz", self._health)
        return app

    async def drain(self) -> None:
        """Start nothing more, give running nodes time to finish, and hand the rest over."""
        self._closing = True
        await came_true(lambda: not self._busy, self._storage.settings.service.shutdown_seconds)
        if self._calls:
            await asyncio.wait(self._calls, timeout=1)  # Those that only have an answer to read.
        await stopped(*self._calls)

    async def _start(self, request: web.Request) -> web.Response:
        claims = await self._claims(request)
        reference = (await answers.body_of(request, answers.Body)).artifact
        patience = answers.patience_of(request)
        if await self._is_cancelled(claims):
            raise Refused(f"the execution {claims.correlation} was cancelled")
        if self._closing:
            raise Unknown(_CLOSING)
        if len(self._calls) >= MAX_OPEN_CALLS:
            raise Busy(f"{MAX_OPEN_CALLS} requests are already waiting")
        claimed: asyncio.Future[RuleRun] = asyncio.get_running_loop().create_future()
        caller = Caller(
            f"token {claims.jti}",
            admit=lambda: self._worker_for(claims),
            on_claim=lambda run: None if claimed.done() else claimed.set_result(run),
            patience_seconds=patience,
            hands_over=True,
        )
        # A task of its own, so that the node goes on whatever becomes of this request.
        call = asyncio.create_task(execute_node(self._storage, claims.task, reference, caller))
        self._calls.add(call)
        call.add_done_callback(self._ended)
        either: list[asyncio.Future[Any]] = [call, claimed]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        # A cancellation that came since the look above found no run to cancel.
        if claimed.done() and await self._is_cancelled(claims):
            await recovery.cancel(self._storage, claimed.result())
        await asyncio.wait([call], timeout=None if math.isinf(patience) else patience)
        if call.cancelled():
            raise Unknown(_CLOSING)
        run = call.result().run if call.done() else claimed.result()
        response = answer(run, status_of(run))
        if call.done() and run.final and not call.result().executed:
            response.headers["Idempotent-Replayed"] = "true"
            self._log(f"{run.id} {run.flow}/{run.node} {run.correlation}: replayed, not executed")
        return response

    async def _read(self, request: web.Request) -> web.Response:
        claims = await self._claims(request)
        run = await recovery.recovered(self._storage, await self._own_run(request, claims))
        if claims.expired and not run.final:
            raise BadToken("the token has expired, and its run has no final answer")
        return answer(run, 200)

    async def _cancel(self, request: web.Request) -> web.Response:
        claims = await self._claims(request)
        if claims.expired:
            raise BadToken("the token has expired")
        run = await recovery.cancel(self._storage, await self._own_run(request, claims))
        return answer(run, 200 if run.final else 202)

    async def _health(self, _: web.Request) -> web.Response:
        if self._closing:
            raise Unknown(_CLOSING)
        # Callers share one check, or anyone could crowd heartbeats out of the ledger's connections.
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._is_healthy())
        if not await asyncio.shield(self._checking):
            raise Unknown("the ledger or the artifact store is not answering")
        return reply(200, workers=self._workers, busy=self._busy)

    async def _is_healthy(self) -> bool:
        try:
            async with asyncio.timeout(HEALTH_SECONDS):
                await self._storage.ledger.values("SELECT 1")
                await self._storage.objects.check_health()
        except (LabError, TimeoutError) as error:
            # Anyone may ask, so the addresses in the cause stay in the log.
            self._log(f"unhealthy: {str(error) or 'no answer in time'}")
            return False
        return True

    async def _claims(self, request: web.Request) -> Claims:
        claims = self._signer.read(answers.bearer_of(request, "a task token"))
        if (claims.deployment, claims.environment) != self._storage.config.scope:
            raise BadToken("the token is for another deployment or environment")
        made_for = claims.credential
        if made_for and not await credentials.is_valid(self._storage.ledger, made_for):
            raise BadToken(f"the credential {made_for} was revoked")
        return claims

    async def _is_cancelled(self, claims: Claims) -> bool:
        return await executions.is_cancelled(self._storage.ledger, claims.task)

    async def _own_run(self, request: web.Request, claims: Claims) -> RuleRun:
        run = await runs.find(self._storage.ledger, claims.task)
        if run is None or (run.id, run.task) != (request.match_info["run"], claims.task):
            raise NotYours("that is not the run of this token's node")
        return run

    @contextmanager
    def _worker_for(self, claims: Claims) -> Iterator[None]:
        if claims.expired:
            raise BadToken("the token has expired, so it may start nothing; mint a new one")
        if self._closing:
            raise Unknown(_CLOSING)
        if self._busy >= self._workers:
            raise Busy(f"all workers are busy (this service has {self._workers})")
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1

    def _ended(self, call: asyncio.Task[Answer]) -> None:
        self._calls.discard(call)
        if call.cancelled():
            return
        if isinstance(error := call.exception(), Unknown):
            self._log(str(error))
        elif error is None and call.result().executed:
            run = call.result().run
            self._log(f"{run.id} {run.flow}/{run.node} {run.correlation}: {run.ending}")
