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
    """Gives the rows their order. Rows that tie go by the values that are read."""
    schema: str | None = None
    accept_row_security: bool = False
    """Whether to read a table of which policies may hide rows."""


class LocalFile(Record, tag="file"):
    """Parquet or CSV: a file, a glob, or a folder of Parquet."""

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
