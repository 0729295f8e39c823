import asyncio
import random

import pytest

from console.base.hashing import sha256_bytes
from console.rules.stores.base import StoreTrouble
from console.rules.stores.bucket import PART_BYTES, BucketStore
from console.rules.stores.folder import FolderStore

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
