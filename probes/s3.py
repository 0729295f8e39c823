"""The one way to open an S3 client, and a read-only look at a bucket's health.

aiobotocore is heavy, so it loads only when a client is used.
"""

import asyncio
import ipaddress
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any
from urllib.parse import urlsplit

from probes.records import ProbeError, Record, Unreachable

_NEEDS_VIRTUAL_HOST = (
    "SecondLevelDomainForbidden",
    "PathStyleDomainForbidden",
    "InvalidPathAccess",
)


class Bucket(Record):
    """Where a bucket is, and the keys to it. Nothing is looked up anywhere else."""

    endpoint: str
    name: str
    access_key: str
    secret_key: str
    region: str = "us-east-1"
    session_token: str | None = None
    tls_ca: str | None = None
    addressing: str = "path"
    """Or `virtual`, where the bucket's name starts the host's."""

    def __repr__(self) -> str:
        return f"{self.endpoint.rstrip('/')}/{self.name}"


class StoreError(ProbeError):
    """The store answered with an error."""

    def __init__(self, message: str, code: str, status: int) -> None:
        super().__init__(message)
        self.code = code
        self.status = status


@contextmanager
def translated(bucket: Bucket) -> Iterator[None]:
    """Raise whatever the client raises as a ProbeError that names the bucket."""
    import aiohttp
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.parsers import ResponseParserError

    try:
        yield
    except ClientError as error:
        details, status = error.response["Error"], error.response["ResponseMetadata"]
        code = details.get("Code", "")
        message = f"{bucket!r}: {details.get('Message') or 'refused'} ({code})"
        if code in _NEEDS_VIRTUAL_HOST:
            message += '; set addressing = "virtual" beside its endpoint'
        raise StoreError(message, code, status["HTTPStatusCode"]) from error
    except ResponseParserError as error:
        raise ProbeError(f"{bucket!r}: the server does not answer as S3 does") from error
    except (BotoCoreError, aiohttp.ClientError, TimeoutError) as error:
        raise Unreachable(f"{bucket!r}: {str(error) or 'no answer in time'}") from error


@asynccontextmanager
async def connect(bucket: Bucket, *, attempts: int = 3, timeout: float = 60) -> AsyncIterator[Any]:
    """An aiobotocore client that talks to `bucket.endpoint` and to no other store.

    Explicit keys turn off botocore's search for credentials, and a fixed defaults mode its
    search for a region. Both would ask the instance metadata service.
    """
    from aiobotocore.config import AioConfig
    from aiobotocore.session import get_session

    session = get_session(
        {
            "profile": (None, None, None, None),
            "config_file": (None, None, os.devnull, None),
            "credentials_file": (None, None, os.devnull, None),
        }
    )
    config = AioConfig(
        defaults_mode="legacy",
        connect_timeout=min(timeout, 10),
        read_timeout=timeout,
        retries={"mode": "standard", "total_max_attempts": attempts},
        s3={"addressing_style": bucket.addressing},
        proxies={} if _is_here(bucket.endpoint) else None,
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    # Reading botocore's service model takes tenths of a second.
    await asyncio.to_thread(
        session.get_component("data_loader").load_service_model, "s3", "service-2"
    )
    async with session.create_client(
        "s3",
        endpoint_url=bucket.endpoint,
        region_name=bucket.region,
        aws_access_key_id=bucket.access_key,
        aws_secret_access_key=bucket.secret_key,
        aws_session_token=bucket.session_token,
        verify=bucket.tls_ca,
        config=config,
    ) as client:
        yield client


def _is_here(endpoint: str) -> bool:
    """A proxy cannot reach this machine's loopback, and must not see what was meant for it."""
    host = (urlsplit(endpoint).hostname or "").rstrip(".")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


async def check_health(client: Any, bucket: Bucket) -> None:
    """Raise ProbeError unless the bucket exists and these keys may read it."""
    with translated(bucket):
        page = await client.list_objects_v2(Bucket=bucket.name, Prefix="rules/", MaxKeys=1)
    if "IsTruncated" not in page:  # botocore takes any 200 for a success, even of an upload.
        raise ProbeError(f"{bucket!r}: the server does not answer as S3 does")
