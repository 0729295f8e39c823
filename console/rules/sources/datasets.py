"""What a dataset's name can be bound to."""

from typing import Literal

from probes.records import Address, Record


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
    """Parquet or CSV. Without keys, the AWS SDK's usual credentials are used."""

    bucket: str
    key: str
    endpoint: str | None = None
    region: str | None = None
    access_key: str | None = None
    secret_key: str | None = None
    sha256: str | None = None

    def __repr__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"


Dataset = Table | LocalFile | S3Object
