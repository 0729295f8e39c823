"""Where a server's reply ends, and what it says of the session."""

from collections.abc import Generator

from console.suites.faults.relay import wire
from console.suites.faults.relay.wire import Fields

Reading = Generator[None, bytes, None]


class Reply:
    """Each way of reading one is a generator, which is sent packets until it returns."""

    def __init__(self, capabilities: int) -> None:
        self._has_eof = not capabilities & wire.NO_EOF
        self.status: int | None = None
        self.error: int | None = None
        self.results: list[bool] = []
        """For each whole result, whether it had rows."""
        self.wants_file = False
        self.prepared: tuple[int, int] | None = None
        """A new statement's id, and its number of parameters."""

    def of_statements(self) -> Reading:
        while True:
            first = yield
            if first[0] == wire.LOCAL_FILE:
                self.wants_file = True
                first = yield
            has_rows = first[0] not in (wire.OK, wire.ERROR)
            if has_rows:
                yield from self._result_set(Fields(first).length())
            else:
                self._end(first)
            if self.error is not None:
                return
            self.results.append(has_rows)
            if not (self.status or 0) & wire.MORE_RESULTS:
                return

    def of_rows(self) -> Reading:
        while True:
            row = yield
            # A row can begin with the same byte as the end, but only if it is this long.
            if row[0] == wire.ERROR or (row[0] == wire.EOF and len(row) < wire.FULL_FRAME):
                return self._end(row)

    def of_prepare(self) -> Reading:
        first = yield
        if first[0] == wire.ERROR:
            return self._end(first)
        fields = Fields(first, 1)
        statement, columns, parameters = fields.number(4), fields.number(2), fields.number(2)
        self.prepared = statement, parameters
        for count in filter(None, (parameters, columns)):
            for _ in range(count + self._has_eof):
                yield

    def of_login(self) -> Reading:
        while (packet := (yield))[0] not in (wire.OK, wire.ERROR):
            pass
        self._end(packet)

    def of_one_packet(self) -> Reading:
        if (packet := (yield))[0] in (wire.OK, wire.ERROR):
            self._end(packet)

    def _result_set(self, columns: int) -> Reading:
        for _ in range(columns):
            yield
        if self._has_eof:
            self._end((yield))
            if self.error is not None or (self.status or 0) & wire.HAS_CURSOR:
                return
        yield from self.of_rows()

    def _end(self, packet: bytes) -> None:
        fields = Fields(packet, 1)
        if packet[0] == wire.ERROR:
            self.error = fields.number(2)
            return
        if packet[0] == wire.EOF and self._has_eof:
            fields.take(2)
        else:
            fields.length()
            fields.length()
        self.status = fields.number(2)
