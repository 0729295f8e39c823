import pytest
from msgspec.structs import replace

from probes import s3
from probes.records import Unreachable
from tests.support.ports import free_port


async def check(bucket):
    async with s3.connect(bucket, attempts=1) as client:
        await s3.check_health(client, bucket)


async def test_health_says_what_is_wrong(minio):
    bucket = minio.new_bucket()
    await check(bucket)
    with pytest.raises(s3.StoreError, match="NoSuchBucket"):
        await check(replace(bucket, name="missing"))
    with pytest.raises(s3.StoreError, match="SignatureDoesNotMatch"):
        await check(replace(bucket, secret_key="wrong"))
    with pytest.raises(Unreachable):
        await check(replace(bucket, endpoint=f"http://127.0.0.1:{free_port()}"))


async def test_nothing_is_looked_up_elsewhere(minio, monkeypatch):
    def forbidden(*_, **__):
        pytest.fail("the client looked beyond its bucket's settings")

    bucket = minio.new_bucket()
    monkeypatch.setattr("aiobotocore.session.AioSession.get_credentials", forbidden)
    monkeypatch.setattr("aiobotocore.utils.AioIMDSRegionProvider.provide", forbidden)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")  # A failing test must not ask either.
    monkeypatch.setenv("AWS_DEFAULTS_MODE", "auto")
    monkeypatch.setenv("AWS_PROFILE", "missing")
    await check(bucket)
    assert bucket.secret_key not in repr(bucket)
