"""An action carried out by another process: `labdeck call`, here or on another host.

One JSON `Call` goes to its stdin. It answers with a line for each progress report, then a result
or a failure. It finishes its work even if the caller goes away. One more line on its stdin passes
on the caller's Ctrl-C.
"""

import asyncio
import os
import signal
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from console import VERSION
from console.base.errors import (
    ERROR_OF_EXIT_CODE,
    BadInput,
    Interrupted,
    LabError,
    Unknown,
    as_lab_error,
)
from console.base.files import CHUNK_BYTES, expanded
from console.base.log import logged_fault
from console.base.redaction import SECRETS
from console.lab.actions.callee import callee
from console.lab.actions.registry import Request, request_named
from console.lab.context import Lab, Progress
from probes.records import Record

R = TypeVar("R")

MAX_REPLY_BYTES = 64 << 20
INTERRUPT = b"interrupt\n"


class Call(Record):
    version: str
    """Records change between versions, so both ends must be the same labdeck."""
    action: str
    arguments: dict[str, Any]
    config: str | None = None
    owner: str | None = None
    readonly: bool = False


class _Failure(Record, tag="failure"):
    message: str
    exit_code: int


class _Result(Record, tag="result"):
    value: Any


_REPLY = msgspec.json.Decoder(Progress | _Result | _Failure)


def encode_call(
    request: Request[Any], *, config: str | None, owner: str | None, readonly: bool
) -> bytes:
    call = Call(VERSION, request.action.name, request.plain_arguments(), config, owner, readonly)
    return msgspec.json.encode(call) + b"\n"


async def read_replies(
    read_line: Callable[[], Awaitable[bytes]],
    request: Request[R],
    on_progress: Callable[[Progress], None] | None,
) -> R:
    """Raises the action's own error, or Unknown if the answer never came."""
    while (line := await read_line()).endswith(b"\n"):
        try:
            reply = _REPLY.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue  # A login script's greeting.
        if isinstance(reply, _Result):
            return request.typed_result(reply.value)
        if isinstance(reply, _Failure):
            raise ERROR_OF_EXIT_CODE.get(reply.exit_code, LabError)(reply.message)
        if on_progress:
            on_progress(reply)
    verb = request.action.function.__name__.replace("_", " ")
    doubt = ", so it may or may not have happened" if request.action.writes else ""
    raise Unknown(f"the answer to {verb} was lost{doubt}")


async def or_interrupted(answer: Coroutine[Any, Any, R], interrupt: Callable[[], None]) -> R:
    """Pass a cancellation on, and wait for the answer: it may have come too late to undo."""
    waiting = asyncio.create_task(answer)
    try:
        return await asyncio.shield(waiting)
    except asyncio.CancelledError:
        interrupt()
        return await waiting


async def call_detached(
    lab: Lab,
    request: Request[R],
    on_progress: Callable[[Progress], None] | None = None,
    *,
    interrupt: asyncio.Future[None] | None = None,
) -> R:
    """Carry out a request in a session of its own. Cancelling only stops listening."""
    request.action.check_allowed(readonly=lab.readonly)
    config = str(lab.config_path) if lab.config_path else None
    call = encode_call(request, config=config, owner=lab.owner, readonly=lab.readonly)
    child = callee()
    requests = child.stdin
    assert requests is not None

    def send(line: bytes) -> None:
        with suppress(BrokenPipeError, ValueError):  # It has ended, or we no longer listen.
            requests.write(line)
            requests.flush()

    send(call)
    if interrupt:
        interrupt.add_done_callback(lambda _: send(INTERRUPT))
    replies = asyncio.StreamReader(MAX_REPLY_BYTES)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(replies), child.stdout
    )
    try:
        return await read_replies(replies.readline, request, on_progress)
    finally:
        transport.close()
        with suppress(BrokenPipeError):
            requests.close()


def serve_call() -> None:
    """The other end: read one call from stdin and answer on stdout."""
    signal.signal(signal.SIGHUP, lambda *_: None)  # Not SIG_IGN, which workers would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Even if its caller ignores it.
    requests, received = os.dup(0), b""
    while b"\n" not in received and (more := os.read(requests, CHUNK_BYTES)):
        received += more
    line, _, rest = received.partition(b"\n")
    # Only replies may reach the caller, and no child may keep its pipes open.
    replies = os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)

    def send(reply: Record) -> None:
        with suppress(OSError):  # The caller has gone.
            replies.write(msgspec.json.encode(reply, enc_hook=os.fspath) + b"\n")
            replies.flush()

    def pass_on_an_interrupt() -> None:
        if rest or os.read(requests, 1):
            signal.pthread_kill(main_thread, signal.SIGINT)

    main_thread = threading.get_ident()
    try:
        threading.Thread(target=pass_on_an_interrupt, daemon=True).start()
        send(_Result(_carry_out(line, send)))
    except KeyboardInterrupt:
        send(_Failure("interrupted", Interrupted.exit_code))
    except (LabError, OSError) as error:
        failure = as_lab_error(error)
        send(_Failure(SECRETS.text(str(failure)), failure.exit_code))
    except Exception as error:
        send(_Failure(logged_fault(error), LabError.exit_code))


def _carry_out(line: bytes, on_progress: Callable[[Progress], None]) -> Any:
    try:
        call = msgspec.json.decode(line, type=Call)
    except msgspec.DecodeError as error:
        raise BadInput(f"not a call that labdeck {VERSION} can read: {error}") from error
    if call.version != VERSION:
        raise BadInput(f"the lab's host has labdeck {VERSION}; install {call.version} there")
    config = expanded(call.config) if call.config else None
    lab = Lab(config, owner=call.owner, readonly=call.readonly, on_progress=on_progress)
    return asyncio.run(request_named(call.action, call.arguments).run(lab))
