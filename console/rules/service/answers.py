"""The service's side of HTTP: what a request may say, and how runs and errors are answered."""

import asyncio
import math
import re
from typing import Annotated, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from console.base.documents import convert, parse_json
from console.base.errors import BadInput, LabError, Refused, Unknown
from console.base.redaction import SECRETS
from console.rules.ledger.records import RuleRun
from console.rules.nodes.execution import ForeignInput
from console.rules.plans.format import Closed
from console.rules.service.tokens import BadToken

T = TypeVar("T")
MAX_BODY_BYTES = 4096
BODY_SECONDS = 10
_TRY_AGAIN = {"Retry-After": "2"}


class Busy(Refused):
    pass


class NotYours(Refused):
    pass


_STATUS_OF_ERROR = (
    (BadToken, 401),
    (ForeignInput, 403),
    (NotYours, 403),
    (Busy, 429),
    (Refused, 409),
    (BadInput, 400),
    (Unknown, 503),
    (LabError, 500),
)


class Body(Closed):
    artifact: Annotated[str, msgspec.Meta(max_length=100)] | None = None


def bearer_of(request: web.Request, what: str) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise BadToken(f"send {what} as `Authorization: Bearer TOKEN`")
    return token.strip()


async def body_of(request: web.Request, kind: type[T]) -> T:
    try:
        text = (await asyncio.wait_for(request.read(), BODY_SECONDS)).decode("utf-8-sig")
    except TimeoutError as error:
        raise web.HTTPRequestTimeout from error
    except (UnicodeDecodeError, web.RequestPayloadError, ConnectionError) as error:
        raise BadInput("the body: not UTF-8 JSON") from error
    return convert(parse_json(text.strip() or "{}", "the body"), kind, "the body")


def patience_of(request: web.Request) -> float:
    """RFC 7240's `Prefer: wait=SECONDS`. Without it, the answer comes when the run ends."""
    asked = re.search(r"\bwait *= *([0-9]{1,6})\b", request.headers.get("Prefer", ""))
    return int(asked[1]) if asked else math.inf


def status_of(run: RuleRun) -> int:
    """Only a success is 200, so that a plain HTTP task fails with its node."""
    if run.final:
        return 200 if run.state == "succeeded" else 422
    return 202 if run.state == "running" else 503


def answer(run: RuleRun, status: int) -> web.Response:
    """Once `final`, these bytes never change. They name no key, table or cell."""
    report = run.report if run.state != "running" else None
    return reply(
        status,
        run=run.id,
        flow=run.flow,
        node=run.node,
        correlation=run.correlation,
        state=run.state,
        final=run.final,
        attempt=run.attempt,
        artifact=run.output and run.output.reference,
        backend=report and report.backend,
        counts=report and report.counts,
        failure=run.failure,
        message=run.message,
        evidence_digest=run.evidence_digest,
    )


def reply(status: int, /, **fields: object) -> web.Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: _TRY_AGAIN, 503: _TRY_AGAIN}.get(status)
    body = msgspec.json.encode({"version": 1, **fields})
    return web.Response(status=status, body=body, content_type="application/json", headers=headers)


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except LabError as error:
        status = next(status for kind, status in _STATUS_OF_ERROR if isinstance(error, kind))
        return reply(status, error=SECRETS.text(str(error)))
    except web.HTTPRequestEntityTooLarge as error:
        return reply(error.status, error=f"the body is over the limit of {MAX_BODY_BYTES} bytes")
    except web.HTTPException as error:
        return reply(error.status, error=error.reason.lower())
