"""Connections to PostgreSQL, with the driver's errors as ProbeError."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import asyncpg

from probes.records import (
    Address,
    LoginRefused,
    ProbeError,
    Unreachable,
)
from probes.tls import refuse_if_untrusted, tls_context, with_tls_decided

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

OBSERVER_NAME = "labdeck observer"


def connection_arguments(address: Address) -> dict[str, Any]:
    """For `asyncpg.connect` or `create_pool`. All is spelt out, so PG* variables change nothing."""
    folder = address.unix_socket and address.unix_socket.partition("/.s.PGSQL.")[0]
    return {
        "host": folder or address.host,
        "port": address.port,
        "user": address.user,
        "password": address.password,
        "database": address.database or "postgres",
        "ssl": tls_context(address) or False,
        "direct_tls": False,
        "target_session_attrs": "any",
        "server_settings": {"application_name": "labdeck"},
    }


async def connect(address: Address, **arguments: Any) -> Connection:
    """Log in. It can hang on a stopped server: give it a deadline."""
    arguments = connection_arguments(await with_tls_decided(address, postgres=True)) | arguments
    with translated():
        try:
            connection: Connection = await asyncpg.connect(**arguments)
        except OSError as error:
            refuse_if_untrusted(address, error)
            raise
    return connection


@contextmanager
def translated() -> Iterator[None]:
    """Turn the driver's errors into ProbeError."""
    try:
        yield
    except (ConnectionRefusedError, FileNotFoundError) as error:
        raise Unreachable("connection refused") from error
    except asyncpg.InvalidPasswordError as error:
        raise LoginRefused(str(error)) from error
    except (asyncpg.PostgresError, asyncpg.InterfaceError, OSError) as error:
        raise ProbeError(str(error) or "the connection was lost") from error
    except asyncpg.InternalClientError as error:
        raise ProbeError(f"the server does not answer as PostgreSQL does: {error}") from error
