"""The batch tools' lease protocol, written without labdeck's code, to share a pool with it."""

import fcntl
import json
import os
import secrets
import time
from contextlib import contextmanager
from pathlib import Path

NO_SUCH_PID = 2**22 + 7


class BatchRefusal(Exception):
    pass


class BatchTool:
    def __init__(self, pool_file):
        self.pool = json.loads(Path(pool_file).read_text())
        self.root = Path(self.pool["runtime_root"])

    @contextmanager
    def _lock(self):
        with (self.root / ".pool-lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            budget, expected = self.root / ".pool-budget.json", self.pool["max_parallel"]
            if not budget.exists():
                _publish(budget, {"max_parallel": expected})
            assert json.loads(budget.read_text()) == {"max_parallel": expected}
            yield

    def acquire(self, slot, owner="batch", pid=NO_SUCH_PID):
        """The token. Like the real tool, it never looks at the servers."""
        with self._lock():
            leases = self.root / "leases"
            leases.mkdir(mode=0o700, exist_ok=True)
            if (leases / slot).exists():
                raise BatchRefusal(f"slot already leased: {slot}")
            if sum(entry.is_dir() for entry in leases.iterdir()) >= self.pool["max_parallel"]:
                raise BatchRefusal("pool concurrency budget exhausted")
            (leases / slot).mkdir(mode=0o700)
            token = secrets.token_hex(24)
            lease = {"created_ns": time.time_ns(), "owner": str(owner), "pid": pid, "token": token}
            _publish(leases / slot / "lease.json", lease)
            return token

    def release(self, slot, token):
        with self._lock():
            if (lease := self.lease(slot)) is None or lease["token"] != token:
                raise BatchRefusal("lease token mismatch")
            (self.root / "leases" / slot / "lease.json").unlink()
            (self.root / "leases" / slot).rmdir()

    def lease(self, slot):
        try:
            return json.loads((self.root / "leases" / slot / "lease.json").read_text())
        except FileNotFoundError:
            return None


def _publish(path, value):
    sibling = path.with_name(f".{path.name}-{secrets.token_hex(12)}")
    sibling.touch(0o600)
    sibling.write_text(json.dumps(value, indent=2, sort_keys=True) + "\n")
    os.link(sibling, path)
    sibling.unlink()
