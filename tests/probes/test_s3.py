import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from botocore.utils import is_valid_endpoint_url, is_valid_ipv6_endpoint_url
from msgspec.structs import replace

from console.rules.settings import InBucket
from probes import s3
from probes.records import ProbeError, Unreachable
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


@pytest.mark.parametrize("page", ["", "<html><p>Sign in</p></html>"])
async def test_a_web_server_that_answers_200_to_anything_is_no_store(page):
    async def anything(_):
        return web.Response(text=page)

    async with RawTestServer(anything) as server:
        with pytest.raises(ProbeError, match="does not answer as S3 does"):
            await check(s3.Bucket(f"http://127.0.0.1:{server.port}", "b", "access", "secret"))


@pytest.mark.parametrize("host", ["s3.Example.org", "a.", "[::1]", "minio_1", "-a", "a-.b", "数据"])
def test_the_config_takes_the_endpoints_that_the_client_takes(host):
    endpoint = f"http://{host}:9000"
    if is_valid_endpoint_url(endpoint) or is_valid_ipv6_endpoint_url(endpoint):
        assert InBucket(endpoint=endpoint).endpoint == endpoint
    else:
        with pytest.raises(ValueError, match="endpoint's host"):
            InBucket(endpoint=endpoint)
