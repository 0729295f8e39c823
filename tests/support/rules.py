"""Real PostgreSQL and MinIO servers, one of each for the whole test session."""

import os
import secrets
import subprocess
from urllib.request import ProxyHandler, build_opener

import asyncpg
import msgspec
import pytest

from console.lab.context import Lab
from console.rules.ledger.private_server import PrivateServer
from console.system.programs import find_program
from probes import s3
from tests.support.ports import free_port
from tests.support.waiting import finish, wait_until


def program(name):
    return finish(find_program(Lab(), name))


class Database:
    """One database, as its superuser."""

    def __init__(self, address):
        self.address = address
        self.url = f"postgresql://{address.user}:{address.password}@{address.host}:{address.port}/{address.database}"

    async def connect(self):
        return await asyncpg.connect(self.url, ssl=False)

    def execute(self, sql, *arguments):
        """Run one statement, or several if there are no arguments."""
        return finish(self._call("execute", sql, arguments))

    def rows(self, sql, *arguments):
        return [tuple(row) for row in finish(self._call("fetch", sql, arguments))]

    def new_database(self):
        name = f"test_{secrets.token_hex(6)}"
        self.execute(f"CREATE DATABASE {name}")
        return Database(msgspec.structs.replace(self.address, database=name))

    async def _call(self, method, sql, arguments):
        connection = await self.connect()
        try:
            return await getattr(connection, method)(sql, *arguments)
        finally:
            await connection.close()


class Minio:
    def __init__(self, port):
        self.port = port
        self.endpoint = f"http://127.0.0.1:{port}"
        self.access_key, self.secret_key = "labdeck-test", secrets.token_hex(16)

    def new_bucket(self):
        """An empty bucket, as a `probes.s3.Bucket`."""
        name = f"test-{secrets.token_hex(6)}"
        bucket = s3.Bucket(self.endpoint, name, self.access_key, self.secret_key)
        self.call(bucket, "create_bucket")
        return bucket

    def put(self, bucket, key, data):
        self.call(bucket, "put_object", Key=key, Body=data)

    def get(self, bucket, key):
        return self.call(bucket, "get_object", Key=key)["Body"]

    def keys(self, bucket):
        return [entry["Key"] for entry in self.call(bucket, "list_objects_v2").get("Contents", [])]

    def call(self, bucket, operation, **arguments):
        async def call():
            async with s3.connect(bucket) as client:
                answer = await getattr(client, operation)(Bucket=bucket.name, **arguments)
                if "Body" in answer:
                    answer["Body"] = await answer["Body"].read()
                return answer

        return finish(call())

    def is_ready(self):
        try:
            with build_opener(ProxyHandler({})).open(f"{self.endpoint}/minio/health/cluster"):
                return True
        except OSError:
            return False


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """A `Database`. Take one of your own from it with `new_database()`."""
    server = PrivateServer(tmp_path_factory.mktemp("postgres"))
    try:
        database = Database(server.start(program("postgres")))
        database.execute("ALTER SYSTEM SET fsync = off")  # Each test's database would cost seconds.
        database.execute("SELECT pg_reload_conf()")
        yield database
    finally:
        server.stop()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    """A `Minio`. Take a bucket of your own from it with `new_bucket()`."""
    folder = tmp_path_factory.mktemp("minio")
    server = Minio(free_port())
    environment = {
        **os.environ,
        "HOME": str(folder),
        "MINIO_ROOT_USER": server.access_key,
        "MINIO_ROOT_PASSWORD": server.secret_key,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    command = [program("minio"), "server", "--quiet", "--address", f"127.0.0.1:{server.port}"]
    log = folder / "server.log"
    with log.open("wb") as stream:
        process = subprocess.Popen(
            [*command, folder / "data"], env=environment, stdout=stream, stderr=stream
        )
    try:
        wait_until(lambda: server.is_ready() or process.poll() is not None, "MinIO")
        assert process.poll() is None, log.read_text()
        yield server
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def rule_lab(postgres, tmp_path):
    """A `RuleLab` with a ledger of its own, a folder store, and the demo's plans published."""
    from tests.support.rule_labs import RuleLab

    return RuleLab(tmp_path / "lab", postgres.new_database(), grace_seconds=0).trust()
