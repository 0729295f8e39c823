"""The forecast, on a real socket whose client has closed it."""

import socket
import time

import pytest

from console.lab.slots.idle import PairCheck, ServerCheck
from console.suites.capture.driving.linger import LingerForecast
from probes.records import ServerIdentity, ServerReading, Session

WITNESS = "a0.schema.a.Envelope"


@pytest.fixture
def predict():
    """Seconds left for a dump that connected `age` seconds ago, at keepalive 60."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with socket.create_connection(("127.0.0.1", port)):
            server_end, (_, client_port) = listener.accept()
        assert server_end.recv(1) == b""
        dump = Session(
            "s", 1, "u", f"127.0.0.1:{client_port}", None, "Binlog Dump", 0, "", "", None
        )
        identity = ServerIdentity("mysql", "9.5.0", "u", "h", port, "/d/")
        reading = ServerReading(identity, 1, (dump,), (), (), {}, (), {}, {})
        servers = ServerCheck("source", "busy", "", reading), ServerCheck("state", "idle")

        def seconds_left(age, *later_schemas):
            forecast, now_ns = LingerForecast(port, 60), time.time_ns()
            events = [{"kind": "QUIET_END"}] + [
                {"kind": "ORIGINAL_RECORD", "schema": it, "epoch_ns": now_ns}
                for it in later_schemas
            ]
            forecast.observe(PairCheck("a", now_ns - int(age * 1e9), *servers), [], closed=False)
            assert forecast.idle_ns is None
            forecast.observe(PairCheck("a", now_ns, *servers), events, closed=True)
            return forecast.idle_ns and round((forecast.idle_ns - now_ns) / 1e9, 3)

        with server_end:
            yield seconds_left


def test_an_orderly_close_lasts_until_the_second_heartbeat(predict):
    assert (predict(10), predict(60)) == (86, 84)


def test_a_change_starts_the_period_anew_but_a_heartbeat_does_not(predict):
    assert (predict(10, WITNESS), predict(10, "Heartbeat")) == (96, 86)


def test_it_waits_while_a_heartbeat_may_or_may_not_have_been_sent(predict):
    assert (predict(47.1), predict(49.5)) == (None, 94.5)
