"""The protocol reader against a model of a server, with the bytes cut up at random."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from console.suites.faults.records import Aim, Trial
from console.suites.faults.relay import wire
from console.suites.faults.relay.conversation import Conversation, Listener
from console.suites.faults.relay.statements import statements_of
from console.suites.faults.relay.transactions import Sent, Session
from console.suites.faults.relay.wire import Packets, framed
from console.suites.faults.trials.tap import Tap, Taps

ALL = 0xFFFFFFFF
PASSWORD = b"login-bytes-never-kept"


class Rig(Listener):
    """Both of a conversation's ends, and its listener."""

    def __init__(self, capabilities, cuts=(1 << 30,)):
        self.client, self.server, self.hung_up = b"", b"", False
        self.commits, self.troubles, self._cuts = [], [], cuts
        self.talk = Conversation(self, self, tls=False)
        flags = ALL.to_bytes(4, "little")
        hello = b"\x0a9.5\0" + bytes(13) + flags[:2] + bytes(3) + flags[2:] + bytes(24)
        self.talk.from_server(framed(0, hello))
        self.offered = self.client
        answer = (wire.PROTOCOL_41 | capabilities).to_bytes(4, "little") + bytes(28) + PASSWORD
        self.talk.from_client(framed(1, answer))
        self.talk.from_server(framed(2, ok(wire.AUTOCOMMIT)))
        self.client = self.server = b""

    def feed(self, take, data):
        for turn in range(len(data)):
            size = self._cuts[turn % len(self._cuts)]
            if piece := data[:size]:
                take(piece)
            data = data[size:]

    def to_client(self, data):
        self.client += data

    def to_server(self, data):
        self.server += data

    def hang_up(self):
        self.hung_up = True

    def committed(self, commit):
        self.commits.append(commit)

    def unfollowed(self, what):
        self.troubles.append(what)


def ok(status, first=b"\0"):
    return first + b"\0\0" + status.to_bytes(2, "little") + b"\0\0"


def eof(status):
    return b"\xfe\0\0" + status.to_bytes(2, "little")


def quoted(text):
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


awkward = st.lists(
    st.sampled_from([";", "'", '"', "\\", "`", "-- ", "#", "/*", "*/", "COMMIT", "\n", "é"])
).map("".join)
kinds = st.sampled_from(["write", "write", "select", "begin", "commit", "rollback", "fails", 0, 1])
comments = st.sampled_from(["", "/* ; COMMIT ' */", "-- '; \n", "# `;\n"])
queries = st.lists(st.tuples(kinds, awkward, comments), min_size=1, max_size=4)


class Model:
    """What a server does, told by the kind of each statement and not by its text."""

    def __init__(self, has_eof):
        self.autocommit, self.open, self.dirty, self.commits = True, False, False, 0
        self._has_eof = has_eof

    def answer(self, query):
        for at, (kind, text, _) in enumerate(query, 1):
            if kind == "fails":
                yield b"\xff\x26\x04#23000duplicate"
                return
            self._do(kind)
            status = self.open | self.autocommit << 1 | (at < len(query)) << 3
            if kind != "select":
                yield ok(status)
                continue
            yield from (b"\x01", b"\x03def", *[eof(status)] * self._has_eof)
            # Rows that begin as an OK and a request for a file do.
            yield from (b"\0", b"\xfb", b"\xfc" + len(text).to_bytes(2, "little") + text.encode())
            yield eof(status) if self._has_eof else ok(status, b"\xfe")

    def _do(self, kind):
        if kind in ("write", "select"):
            self.open |= not self.autocommit
            self.dirty |= kind == "write"
            ends = not self.open
        else:
            ends = kind in ("begin", "commit", "rollback") or (kind == 1 and not self.autocommit)
        if ends:
            self.commits += self.dirty and kind != "rollback"
            self.open, self.dirty = kind == "begin", False
        if kind in (0, 1):
            self.autocommit = bool(kind)


def spelled(kind, text, comment):
    words = {
        "write": f"UPDATE t SET v = {quoted(text)}",
        "fails": f"INSERT INTO t VALUES ({quoted(text)})",
        "select": f"SELECT {quoted(text)} AS `a;'`",
        0: "SET autocommit=0",
        1: "set @@session.autocommit = ON",
    }
    return comment + words.get(kind, kind)


@given(
    st.lists(queries, max_size=8),
    st.sampled_from([0, wire.NO_EOF, wire.NO_EOF | wire.ATTRIBUTES]),
    st.lists(st.integers(1, 60), min_size=1, max_size=5),
    st.booleans(),
)
def test_bytes_pass_unchanged_and_each_commit_is_seen(script, capabilities, cuts, all_at_once):
    rig, model = Rig(capabilities, cuts), Model(has_eof=not capabilities)
    head = (
        b"\x03\x01\x01\0\x01\xfd\0\x01k\x07;COMMIT" if capabilities & wire.ATTRIBUTES else b"\x03"
    )
    asked = [framed(0, head + ";".join(spelled(*it) for it in query).encode()) for query in script]
    answered = b""
    rig.feed(rig.talk.from_client, b"".join(asked) if all_at_once else b"")
    for number, query in enumerate(script):
        rig.feed(rig.talk.from_client, b"" if all_at_once else asked[number])
        assert rig.server == b"".join(asked[: number + 1])
        answer = b"".join(framed(*it) for it in enumerate(model.answer(query), 1))
        rig.feed(rig.talk.from_server, answer)
        answered += answer
        assert (len(rig.commits), rig.troubles, rig.client) == (model.commits, [], answered)


@settings(max_examples=300)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 31), st.binary(max_size=24)), max_size=8))
def test_any_bytes_are_followed_or_refused_aloud(packets):
    rig = Rig(wire.ATTRIBUTES)
    for from_client, first, rest in packets:
        (rig.talk.from_client if from_client else rig.talk.from_server)(
            framed(0, bytes([first]) + rest)
        )
    assert rig.hung_up == any("refused" in it for it in rig.troubles)


@pytest.mark.parametrize("size", [0, wire.FULL_FRAME - 1, wire.FULL_FRAME, 2 * wire.FULL_FRAME + 1])
def test_a_packet_is_whole_only_with_its_last_frame(size):
    packets, data = Packets(), framed(255, b"x" * size)
    packets.feed(data[:-1])
    assert packets.take() is None
    packets.feed(data[-1:] + b"next")
    assert (packets.take(), packets.rest()) == ((255, b"x" * size), b"next")


def test_the_greeting_loses_what_cannot_be_followed_and_the_login_is_not_kept():
    rig = Rig(0)
    flags = int.from_bytes(rig.offered[22:24] + rig.offered[27:29], "little")
    assert ALL & ~flags == wire.COMPRESS | wire.TLS | wire.OPTIONAL_METADATA
    assert PASSWORD not in rig.talk._commands.rest() + repr(vars(rig.talk)).encode()


def test_a_transaction_that_ends_unforeseen_is_reported():
    rig = Rig(0)
    for query, status in ((b"BEGIN", 3), (b"DELETE FROM t", 3), (b"A NEW KIND OF STATEMENT", 2)):
        rig.talk.from_client(framed(0, b"\x03" + query))
        rig.talk.from_server(framed(1, ok(status)))
    assert rig.troubles == ["a transaction ended unforeseen, at: a new kind of statement"]


@pytest.mark.parametrize("last", [ok(wire.AUTOCOMMIT), b"\xff\x26\x04#23000duplicate"])
def test_one_answer_too_many_is_reported(last):
    rig = Rig(0)
    rig.talk.from_client(framed(0, b"\x03DO '\xbf\\'; DELETE FROM t; "))  # One letter, in GBK.
    rig.talk.from_server(framed(1, ok(wire.AUTOCOMMIT | wire.MORE_RESULTS)) + framed(2, last))
    assert rig.troubles == ["the server split a query otherwise than the relay: do ?"]


def test_what_comes_with_the_greeting_is_passed_on():
    rig, data = Rig(0), framed(0, b"\xff\x10\x04busy") + framed(1, b"\xff\x87\x04goodbye")
    Conversation(rig, rig, tls=False).from_server(data)
    assert rig.client == data


def test_a_client_that_never_waits_for_its_answers_is_refused(monkeypatch):
    monkeypatch.setattr(wire, "MAX_WAITING_BYTES", 1000)
    rig = Rig(0)
    for _ in range(200):
        rig.talk.from_client(framed(0, b"\x03SELECT 1"))
    assert rig.troubles == ["the relay refused more than 1 GiB at once"]


@given(st.binary(max_size=12))
def test_any_execution_of_a_known_statement_is_followed_or_refused_aloud(rest):
    rig = Rig(wire.ATTRIBUTES)
    rig.talk.from_client(framed(0, b"\x16COMMIT"))
    rig.talk.from_server(framed(1, b"\0\x07" + bytes(10)))
    rig.talk.from_client(packet := framed(0, b"\x17\x07\0\0\0" + rest))
    assert rig.server.endswith(packet) != bool(rig.troubles)


@pytest.mark.parametrize("left_open", [b"'", b'"', b"/*"])
def test_what_is_left_open_runs_to_the_end_of_the_query(left_open):
    assert len(statements_of(b"SELECT %s; COMMIT" % left_open)) == 1


def test_a_function_is_known_by_its_whole_name():
    called = statements_of(b"DO `a-b`(); DO b(); DO aa-b()", functions=frozenset({"a-b"}))
    assert [it.effect for it in called] == ["write", "none", "none"]


def test_a_prepared_statement_is_shown_with_its_values_whose_types_come_once():
    rig = Rig(wire.NO_EOF)
    rig.talk.from_client(framed(0, b"\x16INSERT INTO t VALUES (?, ?, ?)"))
    for packet in (b"\0\x07\0\0\0\0\0\x03\0\0\0\0", *[b"\x03def"] * 3):
        rig.talk.from_server(framed(1, packet))
    for types in (b"\x01\x03\0\xfd\0\x03\0", b"\0"):
        values = b"\xfe\xff\xff\xff\x02hi"
        rig.talk.from_client(framed(0, b"\x17\x07\0\0\0\0\x01\0\0\0\x04" + types + values))
        rig.talk.from_server(framed(1, ok(wire.AUTOCOMMIT)))
    shown = ("INSERT INTO t VALUES (?, ?, ?) -- with -2, 'hi', NULL",)
    assert [it.statements() for it in rig.commits] == [shown, shown]


values = st.one_of(st.integers().map(str), awkward.map(quoted), st.sampled_from(["NULL", "x'0a'"]))


@given(st.lists(st.tuples(values, values), min_size=1, max_size=5), comments)
def test_a_form_is_the_same_whatever_the_values_and_however_many_rows(rows, comment):
    listed = ", ".join(f"({a},{b}, NOW(6))" for a, b in rows)
    (statement,) = statements_of(f"{comment}Insert  INTO `t1` VALUES {listed};".encode())
    assert statement[3:] == ("insert into t1 values (?, now(?))", "write")


@pytest.mark.parametrize(
    "head",
    [
        b"CREATE FUNCTION Bump",
        b"CREATE DEFINER='me'@'%' FUNCTION IF NOT EXISTS `shop`.`bump` ",
        b"CREATE OR REPLACE FUNCTION shop.bump",
    ],
)
def test_a_function_that_the_worker_makes_may_write(head):
    tap = Tap(Taps(Trial(1, Aim(""), False, None, 0)), "state", frozenset())
    (made,) = statements_of(head + b"(n INT) RETURNS INT BEGIN DELETE FROM t; RETURN n; END")
    tap.approaching(None, Session().after(Sent(made))[1])
    called = statements_of(b"SELECT shop.bump(1); SELECT now()", functions=tap.functions)
    assert [it.effect for it in called] == ["write", "none"]
