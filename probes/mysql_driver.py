"""asyncmy, without `cryptography` until a login needs it.

asyncmy imports that at once, for a tenth of the console's memory, and uses it only to send a
password to a MySQL that has not cached it, over a link without TLS.
"""

import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Withheld:
    """An import finder. Other threads may import the package meanwhile."""

    def __init__(self, package: str) -> None:
        self._withheld = (package, threading.get_ident())

    def find_spec(self, name: str, *_: object) -> None:
        if (name, threading.get_ident()) == self._withheld:
            raise ImportError(name)


@contextmanager
def _without(package: str) -> Iterator[None]:
    finder = _Withheld(package)
    sys.meta_path = [finder, *sys.meta_path]
    try:
        yield
    finally:
        sys.meta_path = [each for each in sys.meta_path if each is not finder]


with _without("cryptography"):
    from asyncmy import auth
    from asyncmy.connection import Connection
    from asyncmy.cursors import Cursor
    from asyncmy.errors import MySQLError


def _encrypt_at_first_need(*arguments: bytes) -> bytes:
    """Loading the module again finds the package, and puts the real function back."""
    encrypted: bytes = importlib.reload(auth).sha2_rsa_encrypt(*arguments)
    return encrypted


auth.sha2_rsa_encrypt = _encrypt_at_first_need

__all__ = ["Connection", "Cursor", "MySQLError"]
