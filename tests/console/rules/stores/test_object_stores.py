import asyncio
import random
import socket

import pytest
from aiohttp import web

from console.base.hashing import sha256_bytes
from console.rules.stores.base import StoreTrouble
from console.rules.stores.bucket import PART_BYTES, BucketStore
from console.rules.stores.folder import FolderStore
from probes.s3 import Bucket

KEY = "rules/c/a.parquet"


@pytest.fixture(params=["folder", "bucket"])
async def store(request, tmp_path, minio):
    is_folder = request.param == "folder"
    made = FolderStore(tmp_path / "store") if is_folder else BucketStore(minio.new_bucket())
    yield made
    await made.close()


async def put(store, folder, key, data):
    path = folder / sha256_bytes(data)
    path.write_bytes(data)
    return await store.put(key, path, path.name)


@pytest.mark.parametrize("size", [10, PART_BYTES + 10])
async def test_a_key_is_written_once(store, tmp_path, size):
    contents = [random.Random(seed).randbytes(size) for seed in range(3)]
    won = await asyncio.gather(*(put(store, tmp_path, KEY, data) for data in contents[:2]))
    assert sorted(won) == [False, True] and not await put(store, tmp_path, KEY, contents[2])
    winner, copy = contents[won.index(True)], tmp_path / "copy"
    assert await store.digest_of(KEY) == sha256_bytes(winner)
    assert not await store.get(KEY, copy, size - 1) and not copy.exists()
    assert await store.get(KEY, copy, size) and copy.read_bytes() == winner
    await store.remove(KEY)
    assert not await store.holds(KEY) and await store.digest_of(KEY) is None


async def test_keys_come_in_batches_and_only_after_their_grace(store, tmp_path):
    keys = [f"rules/c/{number}.parquet" for number in range(5)]
    for key in keys:
        await put(store, tmp_path, key, b"x")
    assert [key async for batch in store.keys(3600, 2) for key in batch] == []
    batches = [batch async for batch in store.keys(0, 2)]
    assert [len(batch) for batch in batches] == [2, 2, 1]
    assert sorted(key for batch in batches for key in batch) == keys


async def test_a_missing_store_is_not_an_empty_one(minio, tmp_path):
    bucket = minio.new_bucket()
    minio.call(bucket, "delete_bucket")
    for store in (BucketStore(bucket), FolderStore(tmp_path / "unmounted")):
        with pytest.raises(StoreTrouble):
            await store.holds(KEY)
        await store.close()


async def test_removing_a_key_ends_its_unfinished_upload(minio):
    bucket = minio.new_bucket()
    minio.call(bucket, "create_multipart_upload", Key=KEY)
    assert minio.call(bucket, "list_multipart_uploads", Prefix=KEY)["Uploads"]
    store = BucketStore(bucket)
    await store.remove(KEY)
    await store.close()
    assert "Uploads" not in minio.call(bucket, "list_multipart_uploads", Prefix=KEY)


@pytest.fixture
async def scripted():
    """A server that notes each request, and gives the listed statuses before it accepts any."""
    requests, statuses = [], []

    async def answer(request):
        await request.read()
        requests.append((request.method, request.host.split(":")[0], request.path))
        return web.Response(status=statuses.pop(0) if statuses else 200)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield runner.addresses[0][1], requests, statuses
    await runner.cleanup()


async def test_a_loopback_store_is_not_reached_through_a_proxy(
    minio, scripted, tmp_path, monkeypatch
):
    store, (port, requests, _) = BucketStore(minio.new_bucket()), scripted
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("http_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{port}")
    assert await put(store, tmp_path, KEY, b"rows") and requests == []
    assert await store.holds(KEY)
    await store.close()


async def test_a_write_that_meets_another_is_tried_again(scripted, tmp_path):
    port, requests, statuses = scripted
    statuses += [409, 409]
    store = BucketStore(Bucket(f"http://127.0.0.1:{port}", "rows", "key", "secret"))
    assert await put(store, tmp_path, KEY, b"rows") and len(requests) == 3
    await store.close()


async def test_a_bucket_can_be_named_in_the_host(scripted, tmp_path, monkeypatch):
    (port, requests, _), resolve = scripted, socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda _, *it, **more: resolve("127.0.0.1", *it, **more)
    )
    store = BucketStore(Bucket(f"http://localhost:{port}", "rows", "k", "s", addressing="virtual"))
    assert await put(store, tmp_path, KEY, b"rows")
    await store.close()
    assert requests == [("PUT", "rows.localhost", f"/{KEY}")]
