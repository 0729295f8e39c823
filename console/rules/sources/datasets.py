"""What a dataset's name can be bound to."""

from typing import Literal

from probes.records import Address, Record
from probes.s3 import Bucket


class Table(Record, tag="table"):
    engine: Literal["postgresql", "mysql"]
    """MariaDB counts as `mysql`."""
    address: Address
    table: str
    order_by: tuple[str, ...] = ()
    """Columns that are unique together and give the rows their order. A lookup needs none."""
    schema: str | None = None


class LocalFile(Record, tag="file"):
    """Parquet or CSV."""

    path: str
    sha256: str | None = None
    """An artifact's digest, checked before anything is decompressed."""


class S3Object(Record, tag="s3"):
    """Parquet or CSV."""

    bucket: Bucket
    key: str
    sha256: str | None = None

    def __repr__(self) -> str:
        return f"{self.bucket!r}/{self.key}"


Dataset = Table | LocalFile | S3Object
