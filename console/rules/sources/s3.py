"""S3 objects, streamed to the worker's scratch folder."""

from pathlib import Path

from console.base.errors import BadInput
from console.base.files import CHUNK_BYTES, private_folder
from console.rules.sources.datasets import S3Object
from console.rules.sources.rows import Wanted
from probes import s3


async def download(dataset: S3Object, wanted: Wanted) -> Path:
    bucket = dataset.bucket
    path = private_folder(wanted.scratch) / "object"
    try:
        async with s3.connect(bucket) as client:
            with s3.translated(bucket), path.open("wb") as file:
                answer = await client.get_object(Bucket=bucket.name, Key=dataset.key)
                wanted.check_size(size=answer["ContentLength"])
                while chunk := await answer["Body"].read(CHUNK_BYTES):
                    file.write(chunk)
    except s3.StoreError as error:
        if error.status == 404:
            raise BadInput(str(error)) from error
        raise
    return path
