"""One client's talk with the server, followed packet by packet. It owns no socket.

A command is passed on only once the reply before it has ended, so the session's state is always
the server's own word.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol

from console.suites.faults.relay import greeting, wire
from console.suites.faults.relay.parameters import Prepared, after_attributes
from console.suites.faults.relay.replies import Reading, Reply
from console.suites.faults.relay.statements import Statement, statements_of
from console.suites.faults.relay.transactions import Commit, Sent, Session
from console.suites.faults.relay.wire import Fields, Packet, Packets, Unfollowable, framed

Side = Literal["before", "after"]

_QUIT, _QUERY, _CHANGE_USER, _RESET_CONNECTION = 0x01, 0x03, 0x11, 0x1F
_PREPARE, _EXECUTE, _LONG_DATA, _CLOSE, _BULK_EXECUTE = 0x16, 0x17, 0x18, 0x19, 0xFA
_BINLOG_DUMPS = (0x12, 0x1E)
_OTHER_REPLIES = {
    **dict.fromkeys((0x02, 0x07, 0x08, 0x09, 0x0C, 0x0D, 0x0E), Reply.of_one_packet),
    **dict.fromkeys((0x15, 0x1A, 0x1B, _RESET_CONNECTION), Reply.of_one_packet),
    **dict.fromkeys((0x04, 0x1C), Reply.of_rows),
    0x0A: Reply.of_statements,
    _CHANGE_USER: Reply.of_login,
}
_LAST_PREPARED = 0xFFFFFFFF  # MariaDB's clients send it without waiting for the id.
_DEADLOCK = 1213
_UNPARSED = (1046, 1059, 1064, 1102, 1103)  # Bad syntax, or a name that cannot be one.


class Ends(Protocol):
    def to_client(self, data: bytes) -> None: ...
    def to_server(self, data: bytes) -> None: ...
    def start_tls(self, already_sent: bytes) -> None: ...
    def hang_up(self) -> None: ...


class Listener:
    """Is told what passes, and may stop it. This one lets everything through."""

    functions: frozenset[str] = frozenset()
    """The names of the server's stored functions, in lower case."""

    def holds(self, talk: "Conversation", statements: Sequence[Statement]) -> bool:
        """True keeps the whole query from the server, until `talk.release()`."""
        return False

    def approaching(self, talk: "Conversation", commit: Commit) -> Side | None:
        """Where to stop this commit, if at all. `committed`, `withdrawn` or `caught` follows."""
        return None

    def committed(self, commit: Commit) -> None: ...

    def withdrawn(self, commit: Commit) -> None:
        """The server refused it, or a statement before it."""

    def caught(self, talk: "Conversation", commit: Commit) -> None:
        """It was stopped as asked. The client hears nothing more."""

    def streaming(self) -> None:
        """The client has asked for the binlog."""

    def unfollowed(self, what: str) -> None:
        """Something was refused, or a commit may have been missed."""


class _Step(NamedTuple):
    sent: Sent
    session: Session
    commit: Commit | None


class Conversation:
    def __init__(self, ends: Ends, listener: Listener, *, tls: bool) -> None:
        self.ends, self._listener, self._has_tls = ends, listener, tls
        self._commands, self._answers = Packets(), Packets()
        self._offered: int | None = None
        self._agreed: int | None = None
        self._session, self._status = Session(), 0
        self._prepared: dict[int, Prepared] = {}
        self._reply = Reply(0)
        self._reading: Reading | None = None
        self._then: Callable[[], None] = self._logged_in
        self._is_logging_in, self._is_streaming, self._is_over = True, False, False
        self._held: tuple[Packet, int, list[Sent]] | None = None
        self._withheld: bytearray | None = None
        self._sequence = 0

    def from_client(self, data: bytes) -> None:
        if not self._is_over:
            self._guarded(self._commands, data, self._take_commands)

    def from_server(self, data: bytes) -> None:
        if self._is_over:
            return
        if self._withheld is not None:
            self._withheld += data
        elif self._offered is not None:
            self.ends.to_client(data)
        if not self._is_streaming:
            self._guarded(self._answers, data, self._take_answers)

    def release(self) -> None:
        if held := self._held:
            self._held = None
            self._run(*held)

    def _guarded(self, packets: Packets, data: bytes, take: Callable[[], None]) -> None:
        try:
            packets.feed(data)
            take()
        except Unfollowable as what:
            self._is_over = True
            self._listener.unfollowed(f"the relay refused {what}")
            message = f"labdeck's relay cannot follow {what}"
            self.ends.to_client(wire.refusal(self._sequence + 1, message))
            self.ends.hang_up()

    def _take_answers(self) -> None:
        while not self._is_over and (packet := self._answers.take()):
            if not packet.payload:
                if not self._is_logging_in:
                    raise Unfollowable("an empty reply")
            elif self._offered is None:
                self._greet(packet)
            elif self._reading:  # If not, it is the server's goodbye to an idle session.
                try:
                    self._reading.send(packet.payload)
                except StopIteration:
                    self._reading = None
                    self._then()
        self._take_commands()

    def _take_commands(self) -> None:
        while self._may_take() and (packet := self._commands.take()):
            self._sequence = packet.sequence
            if self._agreed is None:
                self._meet(packet)
            elif self._reading:  # Part of a login, or of a file.
                self._reply.wants_file &= bool(packet.payload)
                self.ends.to_server(framed(*packet))
            else:
                self._command(packet)

    def _may_take(self) -> bool:
        if self._is_over or self._held or self._offered is None:
            return False
        if self._is_logging_in:
            return bool(self._commands.next_sequence)  # A command's is 0.
        return not self._reading or self._reply.wants_file

    def _greet(self, packet: Packet) -> None:
        payload, self._offered = packet.payload, 0
        if payload[0] != wire.ERROR:
            payload, self._offered = greeting.narrowed(payload, tls=self._has_tls)
        behind = self._answers.rest()
        self._answers.feed(behind)
        self.ends.to_client(framed(packet.sequence, payload) + behind)

    def _meet(self, packet: Packet) -> None:
        self._agreed = greeting.agreed(packet.payload, self._offered or 0)
        self._expect(Reply.of_login, self._logged_in)
        self.ends.to_server(framed(*packet))
        if self._agreed & wire.TLS:
            self.ends.start_tls(self._commands.rest())

    def _expect(self, kind: Callable[[Reply], Reading], then: Callable[[], None]) -> None:
        self._reply, self._then = Reply(self._agreed or 0), then
        self._reading = kind(self._reply)
        next(self._reading)

    def _logged_in(self) -> None:
        self._is_logging_in, self._session = False, Session()
        self._prepared.clear()
        self._believe_server()

    def _command(self, packet: Packet) -> None:
        payload = packet.payload
        code, named = Fields(payload).number(1), bool((self._agreed or 0) & wire.ATTRIBUTES)
        if code in (_QUERY, _EXECUTE, _BULK_EXECUTE):
            if self._is_streaming:
                raise Unfollowable("a statement on a binlog stream")
            start = after_attributes(payload) if named and code == _QUERY else 1
            sent = self._sent(payload, start, named)
            if self._listener.holds(self, [it.statement for it in sent]):
                self._held = packet, start, sent
            else:
                self._run(packet, start, sent)
            return
        if code == _PREPARE:
            self._expect(Reply.of_prepare, lambda: self._note_prepared(payload[1:]))
        elif code in (_CLOSE, _LONG_DATA):
            self._note_for_prepared(payload)
        elif code in _OTHER_REPLIES:
            self._is_logging_in = code == _CHANGE_USER
            starts_anew = code in (_CHANGE_USER, _RESET_CONNECTION)
            self._expect(_OTHER_REPLIES[code], self._logged_in if starts_anew else lambda: None)
        elif code in _BINLOG_DUMPS:
            self._is_streaming = True
            self._listener.streaming()
        elif code != _QUIT and not self._is_streaming:
            raise Unfollowable(f"command {code:#04x}")
        self.ends.to_server(framed(*packet))

    def _statements(self, query: bytes) -> list[Statement]:
        escapes = not self._status & wire.NO_BACKSLASH_ESCAPES
        return statements_of(query, escapes=escapes, functions=self._listener.functions)

    def _sent(self, payload: bytes, start: int, named: bool) -> list[Sent]:
        if payload[0] == _QUERY:
            return [Sent(it) for it in self._statements(payload[start:])]
        prepared = self._prepared.get(Fields(payload, 1).number(4))
        if prepared is None:
            return []  # The server will say so.
        values = prepared.executed(payload, named=named) if payload[0] == _EXECUTE else None
        return [Sent(prepared.statement, values)]

    def _note_prepared(self, query: bytes) -> None:
        self._prepared.pop(_LAST_PREPARED, None)
        if self._reply.prepared and (statements := self._statements(query)):
            number, count = self._reply.prepared
            self._prepared[number] = self._prepared[_LAST_PREPARED] = Prepared(statements[0], count)

    def _note_for_prepared(self, payload: bytes) -> None:
        fields = Fields(payload, 1)
        number = fields.number(4)
        if payload[0] == _CLOSE:
            self._prepared.pop(number, None)
        elif number in self._prepared:
            self._prepared[number].streamed.add(fields.number(2))

    def _run(self, packet: Packet, start: int, sent: list[Sent]) -> None:
        """Send the statements; or, to stop at a commit among them, only those up to it."""
        steps: list[_Step] = []
        session, payload = self._session, packet.payload
        target: Commit | None = None
        for each in sent:
            session, commit = session.after(each)
            side = self._listener.approaching(self, commit) if commit else None
            if side != "before":
                steps.append(_Step(each, session, commit))
            if side:
                target = commit
                break
        if target and not steps:
            self._catch(target)
            return
        if target:
            self._withheld = bytearray()
            if len(steps) < len(sent):
                payload = payload[: start + steps[-1].sent.statement.end]
        tail = payload[start + steps[-1].sent.statement.end :] if steps else b""
        ends_in_comment = payload[0] == _QUERY and bool(tail.replace(b";", b"").strip())
        self._expect(Reply.of_statements, lambda: self._ran(steps, target, ends_in_comment))
        self.ends.to_server(framed(packet.sequence, payload))

    def _ran(self, steps: list[_Step], target: Commit | None, ends_in_comment: bool) -> None:
        error = self._reply.error
        self._check_split(steps, ends_in_comment)
        done = len(steps) if error is None else self._done_before_error(steps)
        self._session = steps[done - 1].session if done else self._session
        failed = steps[done].sent.statement if done < len(steps) else None
        lasting = done + bool(failed and self._commits_despite(error, failed))
        for at, step in enumerate(steps):
            if step.commit and step.commit is not target:
                (self._listener.committed if at < lasting else self._listener.withdrawn)(
                    step.commit
                )
        if target and (error is None or any(it.commit is target for it in steps[:lasting])):
            self._catch(target)
            return
        if target:
            self._listener.withdrawn(target)
            withheld, self._withheld = self._withheld, None
            self.ends.to_client(bytes(withheld or b""))
        if error is None:
            self._check_foresight(steps)
            self._believe_server()
        else:
            self._after_error(error, failed)

    def _catch(self, commit: Commit) -> None:
        self._is_over = True
        self._listener.caught(self, commit)

    def _done_before_error(self, steps: list[_Step]) -> int:
        done = 0
        for has_rows in self._reply.results:
            if done < len(steps):
                done += not (has_rows and steps[done].sent.statement.effect == "opaque")
        return done

    def _commits_despite(self, error: int | None, failed: Statement) -> bool:
        """A procedure may have, before it failed. DDL commits the open transaction as it begins."""
        if failed.effect == "opaque":
            return error not in (_DEADLOCK, *_UNPARSED)
        return _commits_first(failed, error) and bool(self._session.forms)

    def _after_error(self, error: int, failed: Statement | None) -> None:
        """An error carries no status, and some end the transaction."""
        self._believe_server()
        self._status &= ~wire.IN_TRANSACTION
        if error == _DEADLOCK or (failed and _commits_first(failed, error)):
            self._session = self._session.emptied()

    def _check_split(self, steps: list[_Step], ends_in_comment: bool) -> None:
        """Each statement gets one answer, and so may a comment after the last."""
        has_failed = self._reply.error is not None
        extra = len(self._reply.results) + has_failed - len(steps)
        if (extra > ends_in_comment or (extra < 0 and not has_failed)) and _are_plain(steps):
            form = steps[-1].sent.statement.form[:80]
            self._listener.unfollowed(f"the server split a query otherwise than the relay: {form}")

    def _check_foresight(self, steps: list[_Step]) -> None:
        if self._has_left_transaction() and self._session.forms and _are_plain(steps):
            form = steps[-1].sent.statement.form[:80]
            self._listener.unfollowed(f"a transaction ended unforeseen, at: {form}")

    def _has_left_transaction(self) -> bool:
        status = self._reply.status
        return status is not None and bool(self._status & ~status & wire.IN_TRANSACTION)

    def _believe_server(self) -> None:
        if (status := self._reply.status) is None:
            return
        session = self._session.emptied() if self._has_left_transaction() else self._session
        autocommit, began = bool(status & wire.AUTOCOMMIT), bool(status & wire.IN_TRANSACTION)
        if (autocommit, began) != session[:2]:
            session = session._replace(autocommit=autocommit, began=began)
        self._session, self._status = session, status


def _commits_first(failed: Statement, error: int | None) -> bool:
    return failed.effect in ("implicit", "lock") and error not in _UNPARSED


def _are_plain(steps: list[_Step]) -> bool:
    return bool(steps) and all(it.sent.statement.effect != "opaque" for it in steps)
