"""`labdeck top` beside pg_activity, both at once on the same PostgreSQL."""

from contextlib import ExitStack, contextmanager
from itertools import product

from console.rules.ledger.private_server import PrivateServer
from tests.benchmarks.harness import meter, peers
from tests.benchmarks.harness.figures import Figure
from tests.benchmarks.harness.loads import CHURN, sessions_held
from tests.support.rules import Database, program

SESSIONS = (100, 1000)


def run(work):
    with _server(work / "postgres") as address:
        programs = peers.labdeck_top(address, "postgres"), peers.pg_activity(address, work)
        for sessions, churn in product(SESSIONS, (0, CHURN)):
            with sessions_held(address, sessions, churn=churn, postgres=True):
                ours, theirs = _cpu_ms_per_second(programs)
            measure = f"`top` on PostgreSQL{', with churn' if churn else ''}: CPU"
            yield Figure(
                measure, "ms/s", ours, "pg_activity", theirs, 1.0, f"{sessions:,} sessions"
            )


@contextmanager
def _server(folder):
    server, postgres = PrivateServer(folder), program("postgres")
    try:
        address = server.start(postgres)
        database = Database(address)
        database.execute(f"ALTER SYSTEM SET max_connections = {max(SESSIONS) + 100}")
        # A hundred SCRAM logins a second would keep a core busy.
        new_password = f"ALTER ROLE CURRENT_USER PASSWORD '{address.password}'"
        database.execute(f"SET password_encryption = md5; {new_password}")
        server.stop()
        rules = next(folder.rglob("pg_hba.conf"))
        rules.write_text(rules.read_text().replace("scram-sha-256", "md5"))
        yield server.start(postgres)
    finally:
        server.stop()


def _cpu_ms_per_second(programs):
    with ExitStack() as stack:
        terminals = [stack.enter_context(each.start()) for each in programs]
        for terminal in terminals:
            terminal.wait_for(meter.shows_a_session)
        return meter.cpu_ms_per_second(*terminals)
