"""Artifacts as write-once objects in an S3 bucket."""

import asyncio
import base64
import hashlib
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from console.base.files import CHUNK_BYTES
from console.base.waiting import Tries
from console.rules.stores.base import PREFIX, ObjectStore, StoreTrouble
from probes import s3
from probes.records import ProbeError

PART_BYTES = 8 << 20
MAX_PARTS = 10_000
NOT_FOUND, CONTENDED, KEY_TAKEN = 404, 409, 412
CONTENTION_SECONDS = 30


class _Contended(Exception):
    pass


class BucketStore(ObjectStore):
    def __init__(self, bucket: s3.Bucket, *, attempts: int = 3) -> None:
        self.location = repr(bucket)
        self._bucket = bucket
        self._attempts = attempts
        self._client: Any = None
        self._opening = asyncio.Lock()
        self._stack = AsyncExitStack()

    async def close(self) -> None:
        self._client = None
        await self._stack.aclose()

    async def check_health(self) -> None:
        async with self._talking() as client:
            await s3.check_health(client, self._bucket)

    async def put(self, key: str, path: Path, sha256: str) -> bool:
        """S3 answers 409 while another request is at the key. A whole new upload may follow."""
        async for _ in Tries(CONTENTION_SECONDS, every=0.5):
            with suppress(_Contended):
                return await self._put(key, path, sha256)
        raise StoreTrouble(f"the artifact store {self.location}: other requests keep at the key")

    async def _put(self, key: str, path: Path, sha256: str) -> bool:
        size = path.stat().st_size
        metadata = {"sha256": sha256}
        with path.open("rb") as stream:
            if size <= PART_BYTES:
                body = await _next_part(stream, size)
                request = {"Key": key, "Metadata": metadata, "IfNoneMatch": "*", **body}
                return await self._call("put_object", unless=KEY_TAKEN, **request) is not None
            begun = await self._call("create_multipart_upload", Key=key, Metadata=metadata)
            upload = {"Key": key, "UploadId": begun["UploadId"]}
            parts: list[dict[str, Any]] = []
            while stream.tell() < size:
                body = await _next_part(stream, max(PART_BYTES, size // MAX_PARTS + 1))
                number = len(parts) + 1
                sent = await self._call("upload_part", PartNumber=number, **upload, **body)
                parts.append({"PartNumber": number, "ETag": sent["ETag"]})
        ending = {"MultipartUpload": {"Parts": parts}, "IfNoneMatch": "*", **upload}
        try:
            if await self._call("complete_multipart_upload", unless=KEY_TAKEN, **ending):
                return True
        except _Contended:
            await self._call("abort_multipart_upload", unless=NOT_FOUND, **upload)
            raise
        await self._call("abort_multipart_upload", unless=NOT_FOUND, **upload)
        return False

    async def get(self, key: str, path: Path, size: int) -> bool:
        found = await self._find("get_object", key)
        if found is None:
            return False
        async with self._talking(), found["Body"]:
            if found["ContentLength"] != size:
                return False
            with path.open("wb") as stream:
                while chunk := await found["Body"].read(CHUNK_BYTES):
                    stream.write(chunk)
        return True

    async def holds(self, key: str) -> bool:
        return await self.digest_of(key) is not None

    async def digest_of(self, key: str) -> str | None:
        found = await self._find("head_object", key)
        return str(found["Metadata"].get("sha256", "")) if found else None

    async def remove(self, key: str) -> None:
        for upload in (await self._call("list_multipart_uploads", Prefix=key)).get("Uploads", ()):
            unfinished = {"Key": upload["Key"], "UploadId": upload["UploadId"]}
            await self._call("abort_multipart_upload", unless=NOT_FOUND, **unfinished)
        await self._call("delete_object", Key=key)

    async def keys(self, older_than: float, batch: int) -> AsyncIterator[list[str]]:
        request = {"Prefix": PREFIX, "MaxKeys": batch}
        while True:
            page = await self._call("list_objects_v2", unless=None, **request)
            limit = time.time() - older_than
            entries = page.get("Contents", ())
            yield [entry["Key"] for entry in entries if entry["LastModified"].timestamp() < limit]
            if not page.get("IsTruncated"):
                return
            request["ContinuationToken"] = page["NextContinuationToken"]

    async def _find(self, operation: str, key: str) -> Any:
        found = await self._call(operation, unless=NOT_FOUND, Key=key)
        if found is None:
            await self.check_health()  # A missing bucket answers 404 too.
        return found

    async def _call(self, operation: str, *, unless: Any = None, **request: Any) -> Any:
        """The answer to one request, or None if it has the HTTP status `unless`."""
        async with self._talking() as client:
            try:
                with s3.translated(self._bucket):
                    return await getattr(client, operation)(Bucket=self._bucket.name, **request)
            except s3.StoreError as error:
                if error.status == CONTENDED and "IfNoneMatch" in request:
                    raise _Contended from error
                if error.status != unless:
                    raise
                return None

    @asynccontextmanager
    async def _talking(self) -> AsyncIterator[Any]:
        try:
            with s3.translated(self._bucket):
                async with self._opening:
                    if self._client is None:
                        opening = s3.connect(self._bucket, attempts=self._attempts)
                        self._client = await self._stack.enter_async_context(opening)
                yield self._client
        except ProbeError as error:
            raise StoreTrouble(f"the artifact store {error}") from error


async def _next_part(stream: BinaryIO, size: int) -> dict[str, Any]:
    """A request's body, with the one checksum that every S3 store verifies."""
    data = await asyncio.to_thread(stream.read, size)
    checksum = hashlib.md5(data, usedforsecurity=False).digest()
    return {"Body": data, "ContentMD5": base64.b64encode(checksum).decode()}
