"""What everyone in a round did and saw: JSON lines, timed by the monotonic clock that all share."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from time import monotonic as now

import pymysql

ROUND_VARIABLE = "FAULT_ROUND"


class Stage:
    """A round's folder, read without labdeck's code. Only `lab/` is labdeck's."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.lab = self.folder / "lab"
        self.pool_file = self.lab / "pool.json"
        pool = json.loads(self.pool_file.read_text())
        self.runtime = Path(pool["runtime_root"])
        self.slots = {slot["id"]: slot for slot in pool["slots"]}
        self.over = self.folder / "over"
        self.ended = self.folder / "ended"
        """Names the events, replicas and XAs that anyone may clear away."""
        self.other_program = self.folder / "labdeck"
        """If it exists, the operators run this in place of the checkout's labdeck."""
        self.journal = self.folder / "journal.jsonl"

    def note(self, kind, **facts):
        _append(self.journal, json.dumps({"kind": kind, "ended": now(), **facts}))

    def events(self):
        lines = self.journal.read_text().split("\n")[:-1] if self.journal.exists() else ()
        return [json.loads(line) for line in lines]

    def lease(self, slot):
        """The id and owner of the lease on disk. Its token is kept for the search for secrets."""
        with suppress(FileNotFoundError):
            file = json.loads((self.runtime / "leases" / slot / "lease.json").read_text())
            _append(self.folder / "tokens", file["token"])
            return lease_id(file["token"]), file["owner"]
        return None, None

    def login(self, slot):
        return json.loads(Path(self.slots[slot]["credentials_ref"]).read_text())

    def secrets(self):
        tokens = (self.folder / "tokens").read_text().split()
        return {*tokens, *(self.login(slot)["password"] for slot in self.slots)}

    def connect(self, slot, role):
        return pymysql.connect(
            host="127.0.0.1",
            port=self.slots[slot][role]["port"],
            database=f"pekko_test_shared_{'wire' if role == 'source' else 'state'}",
            autocommit=True,
            connect_timeout=20,
            read_timeout=20,
            ssl_disabled=True,
            **self.login(slot),
        )


def lease_id(token):
    return hashlib.sha256(f"labdeck lease {token}".encode()).hexdigest()[:12]


def ask(connection, statement, arguments=None):
    with connection.cursor() as cursor:
        cursor.execute(statement, arguments)
        return cursor.fetchall()


def _append(path, line):
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    try:
        os.write(descriptor, f"{line}\n".encode())
    finally:
        os.close(descriptor)
