"""What the ledger asks of a place that keeps artifacts."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from pathlib import Path

from console.base.errors import Unknown

PREFIX = "rules/"


class StoreTrouble(Unknown):
    """The store could not be asked. This says nothing about what it holds."""


class Store(ABC):
    """Every method raises StoreTrouble rather than guess."""

    location: str
    """Tells this store from others, with no secret in it."""

    @abstractmethod
    async def holds(self, key: str) -> bool: ...

    @abstractmethod
    async def digest_of(self, key: str) -> str | None:
        """The digest of what is under `key`, or None if there surely is nothing."""

    @abstractmethod
    async def remove(self, key: str) -> None:
        """Remove what is under `key`, and any unfinished write of it."""

    @abstractmethod
    def keys(self, older_than: float, batch: int) -> AsyncIterator[list[str]]:
        """Keys written more than so many seconds ago, at most `batch` at a time."""

    async def close(self) -> None:
        """Let go of any connection."""


class ObjectStore(Store):
    @abstractmethod
    async def check_health(self) -> None: ...

    @abstractmethod
    async def put(self, key: str, path: Path, sha256: str) -> bool:
        """Write an object whole. If the key is taken, change nothing and return False."""

    @abstractmethod
    async def get(self, key: str, path: Path, size: int) -> bool:
        """Copy an object to `path`. Return False, unread, unless there is one of that size."""
