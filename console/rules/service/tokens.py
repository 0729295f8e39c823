"""Task tokens: signed, short-lived permission to run one node under one correlation id."""

import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

import jwt
import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from console.base import files
from console.base.documents import read_text
from console.base.errors import BadInput, LabError
from console.rules.tasks import Task, checked_correlation

ALGORITHM = "EdDSA"
AUDIENCE = "labdeck-rules"


class BadToken(LabError):
    pass


class Claims(Task):
    version: Literal[1]
    aud: str
    jti: str
    exp: int
    credential: str | None = None
    """The one that it was given for, and ends with."""

    @property
    def expired(self) -> bool:
        return time.time() >= self.exp


class Signer:
    """Holds the private key in `path`, which it creates if there is none."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            files.private_folder(path.parent)
            pem = Ed25519PrivateKey.generate().private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.NoEncryption(),
            )
            with suppress(FileExistsError):
                files.publish(path, pem, files.PRIVATE)
        if path.stat().st_mode & 0o077:
            raise BadInput(f"{path}: others can read this key; run chmod 600 on it")
        key = None
        with suppress(ValueError, TypeError, UnsupportedAlgorithm):
            key = serialization.load_pem_private_key(read_text(path).encode(), password=None)
        if not isinstance(key, Ed25519PrivateKey):
            raise BadInput(f"{path}: not an unencrypted Ed25519 private key in PEM form")
        self._key = key

    def mint(self, task: Task, expires: int, credential: str | None = None) -> str:
        own = {"version": 1, "aud": AUDIENCE, "jti": secrets.token_hex(16), "exp": expires}
        if credential:
            own["credential"] = credential
        return jwt.encode(msgspec.structs.asdict(task) | own, self._key, ALGORITHM)

    def read(self, token: str) -> Claims:
        """The claims of a genuine token, even an expired one: that may still read a result."""
        try:
            signed = jwt.decode(
                token.encode("ascii"),
                self._key.public_key(),
                algorithms=[ALGORITHM],
                audience=AUDIENCE,
                options={"verify_exp": False},
            )
            claims = msgspec.convert(signed, Claims)
            checked_correlation(claims.correlation)
        except (jwt.PyJWTError, msgspec.ValidationError, UnicodeError, BadInput) as error:
            raise BadToken(
                "the token is not a task token signed with this service's key"
            ) from error
        return claims
