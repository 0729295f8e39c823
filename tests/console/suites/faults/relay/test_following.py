"""The relay between real clients and real servers."""

import asyncio
import os
import shutil
from contextlib import asynccontextmanager

import pymysql
import pytest
from pymysql.constants import CLIENT

from console.suites.faults.relay.conversation import Listener
from console.suites.faults.relay.relay import Certificate, relay_to
from tests.support.labs import execute

ENGINES = pytest.mark.parametrize("engine", ["mariadb_lab", "mysql_lab"])
DATABASE = "pekko_test_shared_wire"


class Notes(Listener):
    functions = frozenset({"bump"})

    def __init__(self, stop=None):
        self.commits, self.troubles, self.stopped = [], [], []
        self._stop, self._seen = stop, 0

    def approaching(self, talk, commit):
        self._seen += 1
        return self._stop[0] if self._stop and self._stop[1] == self._seen else None

    def committed(self, commit):
        self.commits.append(commit)

    def withdrawn(self, commit):
        self._seen -= 1

    def caught(self, talk, commit):
        self.stopped.append(commit)
        talk.ends.hang_up()

    def unfollowed(self, what):
        self.troubles.append(what)


@pytest.fixture
def lab(engine, request):
    lab = request.getfixturevalue(engine)
    lab.sql("CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT)")
    return lab


@asynccontextmanager
async def relayed(lab, notes, tls=True):
    """Gives a function that runs queries on one new connection, and returns rows or error codes."""
    server, data = lab.pool.slot("a").address("source"), lab.pool.slot("a").source.datadir
    files = data / "server-cert.pem", data / "server-key.pem"
    certificate = Certificate(*files) if tls and files[0].exists() else None

    def run(queries, options):
        login = {"user": server.user, "password": server.password, "database": DATABASE}
        options = {"autocommit": True, "client_flag": CLIENT.MULTI_STATEMENTS} | options
        answers = []
        with pymysql.connect(host=server.host, port=relay.port, **login, **options) as connection:
            for query in queries:
                try:
                    cursor = connection.cursor()
                    cursor.execute(query)
                    answers.append(cursor.fetchall())
                    while cursor.nextset():
                        pass
                except pymysql.Error as error:
                    answers.append(error.args[0])
        return answers

    async def talk(*queries, **options):
        return await asyncio.to_thread(run, queries, options)

    async with relay_to(server.port, notes, certificate=certificate) as relay:
        talk.relay = relay
        yield talk


def put(number):
    return f"INSERT INTO t VALUES ({number}, 'a;b')"


SCRIPTS = [
    ([put(1), "SELECT * FROM t", put(1)], ["INSERT t"]),
    (["BEGIN", put(2), "UPDATE t SET v = 2", "COMMIT"], ["INSERT t, UPDATE t"]),
    (["BEGIN", put(3), "ROLLBACK", "BEGIN", "SELECT 1 FROM t", "COMMIT"], []),
    (
        ["SET autocommit = 0", put(4), put(4), "COMMIT", put(5), "SET autocommit=1"],
        ["INSERT t"] * 2,
    ),
    (["BEGIN", put(6), "CREATE TABLE u (id INT)"], ["INSERT t, CREATE TABLE u"]),
    (["BEGIN", put(7), "CREATE TEMPORARY TABLE w (id INT)", "ROLLBACK"], []),
    (["BEGIN", put(8), "BEGIN", put(9), "COMMIT AND CHAIN", put(10)], ["INSERT t"] * 2),
    (["BEGIN", put(11), "SAVEPOINT s", "ROLLBACK TO s", "commit"], ["INSERT t"]),
    (
        ["XA START 'x'", put(12), "XA END 'x'", "XA PREPARE 'x'", "XA COMMIT 'x'", put(13)],
        ["INSERT t, XA PREPARE", "XA COMMIT", "INSERT t"],
    ),
    ([f"BEGIN; {put(14)}; COMMIT; SELECT 1; DELETE FROM u; -- done"], ["INSERT t", "DELETE u"]),
    ([f"{put(15)}; {put(15)}; DELETE FROM u"], ["INSERT t"]),
    (["LOCK TABLES t WRITE", put(16), put(17), "UNLOCK TABLES"], ["INSERT t"] * 2),
    (["SET autocommit=0", "LOCK TABLES t WRITE", put(18), "UNLOCK TABLES"], ["INSERT t"]),
    (
        ["CREATE PROCEDURE p() BEGIN SELECT 1; IF 1 THEN COMMIT; END IF; END; DELETE FROM u"],
        ["CREATE PROCEDURE p", "DELETE u"],
    ),
    (["BEGIN", put(19), "CALL p()", put(20)], ["INSERT t, CALL p", "INSERT t"]),
    ([f"/*!40101 {put(21)} */", f"/* COMMIT; */ # x\n{put(22)}"], ["INSERT t"] * 2),
    (["PREPARE s FROM 'DELETE FROM u'", "EXECUTE s"], ["EXECUTE S"]),
    (["SET sql_mode='NO_BACKSLASH_ESCAPES'", r"SELECT '\'; DELETE FROM u"], ["DELETE u"]),
    (
        [
            "CREATE FUNCTION bump() RETURNS INT DETERMINISTIC BEGIN DELETE FROM u; RETURN 1; END",
            "SELECT bump()",
        ],
        ["CREATE FUNCTION bump", "SELECT BUMP()"],
    ),
    (["BEGIN", put(23), "CREATE TABLE t (id INT)", "ROLLBACK"], ["INSERT t, CREATE TABLE t"]),
    (["BEGIN", put(24), "LOCK TABLES absent WRITE", "ROLLBACK"], ["INSERT t"]),
    (["BEGIN", put(25), "CREATE TABLE `` (id INT)", "CREATE WHAT", "COMMIT"], ["INSERT t"]),
    (["CREATE TABLE t (id INT)"], []),
    (
        [f"CREATE PROCEDURE q() BEGIN {put(26)}; SIGNAL SQLSTATE '45000'; END", "CALL q()"],
        ["CREATE PROCEDURE q", "CALL q"],
    ),
    (
        [
            "CREATE TABLE z (`begin` INT)",
            f"CREATE TRIGGER g BEFORE INSERT ON z FOR EACH ROW SET NEW.begin = 1; {put(27)}",
        ],
        ["CREATE TABLE z", "CREATE TRIGGER g", "INSERT t"],
    ),
    ([f"SELECT 1 --\x01'\n; {put(28)}", f"SELECT */*'*/ FROM u; {put(29)};;"], ["INSERT t"] * 2),
    ([f"{put(30)}; /* a */; /* b */", f"/*M!999999\\- no */ {put(31)}; --"], ["INSERT t"] * 2),
]


@ENGINES
async def test_every_kind_of_commit_is_seen_and_nothing_else(lab):
    notes = Notes()
    async with relayed(lab, notes) as talk:
        for queries, expected in SCRIPTS:
            notes.commits.clear()
            await talk(*queries)
            assert ([it.label for it in notes.commits], notes.troubles) == (expected, []), queries
    lab.sql(f"DROP DATABASE {DATABASE}")


@ENGINES
@pytest.mark.parametrize(("side", "kept"), [("before", [1]), ("after", [1, 2])])
async def test_a_commit_in_the_midst_of_a_query_is_stopped_exactly_there(lab, side, kept):
    notes = Notes((side, 2))
    async with relayed(lab, notes) as talk:
        answers = await talk("SELECT 1", f"{put(1)}; BEGIN; {put(2)}; COMMIT; {put(3)}")
    assert answers == [((1,),), 2013]
    assert [it.statements() for it in notes.stopped] == [("BEGIN", put(2), "COMMIT")]
    assert [row[0] for row in lab.sql("SELECT id FROM t ORDER BY id")] == kept


@ENGINES
async def test_a_commit_that_the_server_refuses_is_not_caught_and_its_error_arrives(lab):
    notes = Notes(("after", 2))
    async with relayed(lab, notes) as talk:
        assert await talk(put(1), put(1), put(2)) == [[], 1062, 2013]
    assert [it.statements() for it in notes.stopped] == [(put(2),)]


@ENGINES
async def test_packets_over_16_mib_pass_both_ways(lab, tmp_path):
    notes, size = Notes(), 17 << 20
    (tmp_path / "rows").write_text("".join(f"{it}\t{'x' * 50}\n" for it in range(10, 90_000)))
    lab.sql("SET GLOBAL max_allowed_packet = 67108864, GLOBAL local_infile = 1")
    try:
        async with relayed(lab, notes) as talk:
            answers = await talk(
                f"INSERT INTO t VALUES (1, '{'x' * size}'); {put(2)}",
                "SELECT v FROM t WHERE id = 1",
                f"SELECT REPEAT('x', {0xFFFFFF - 4})",
                f"LOAD DATA LOCAL INFILE '{tmp_path}/rows' INTO TABLE t",
                "SELECT COUNT(*) FROM t",
                local_infile=True,
            )
    finally:
        lab.sql("SET GLOBAL max_allowed_packet = 16777216, GLOBAL local_infile = DEFAULT")
    assert [len(it[0][0]) for it in answers[1:3]] == [size, 0xFFFFFF - 4]
    assert answers[4] == ((89_992,),)
    assert [it.label for it in notes.commits] == ["INSERT t", "INSERT t", "LOAD DATA"]


@pytest.mark.parametrize("engine", ["mysql_lab"])
async def test_tls_is_ended_with_the_slots_certificate_or_else_not_offered(lab):
    trusting = {
        "ssl_ca": str(lab.pool.slot("a").source.datadir / "ca.pem"),
        "ssl_verify_cert": True,
    }
    cipher, notes = "SHOW STATUS LIKE 'Ssl_cipher'", Notes()
    lab.sql("FLUSH PRIVILEGES")  # The next login sends its whole password, which needs TLS.
    async with relayed(lab, notes) as talk:
        answers = await talk(cipher, put(1), "CREATE USER u IDENTIFIED BY 'sesame'", **trusting)
    assert answers[0][0][1]
    assert [it.statements() for it in notes.commits] == [
        (put(1),),
        ("create user u identified by ?",),
    ]
    async with relayed(lab, notes, tls=False) as talk:
        assert (await talk(cipher))[0][0][1] == ""


@ENGINES
async def test_compression_is_switched_off_or_refused(lab):
    notes, server = Notes(), lab.pool.slot("a").address("source")
    with lab.connect() as direct:
        execute(direct, "CREATE USER plain@'127.0.0.1'")
        execute(direct, "GRANT ALL ON *.* TO plain@'127.0.0.1'")
    async with relayed(lab, notes) as talk:
        client = await asyncio.create_subprocess_exec(
            shutil.which("mariadb"),
            *("--no-defaults", "--compress", "-uplain", f"-h{server.host}"),
            *(f"-P{talk.relay.port}", DATABASE, "-e", put(1)),
            env={"PATH": os.environ["PATH"]},
        )
        assert await client.wait() == 0
        assert ([it.label for it in notes.commits], notes.troubles) == (["INSERT t"], [])
        with pytest.raises(pymysql.Error, match="cannot follow compression"):
            await talk(put(2), client_flag=CLIENT.COMPRESS, ssl_disabled=True)
    assert notes.troubles == ["the relay refused compression"]
