"""What one execution of a plan may use."""

from typing import Annotated

from msgspec import Meta

from console.config import Seconds, Settings

MIB = 1 << 20


class Limits(Settings):
    memory_mib: Annotated[int, Meta(ge=64, le=1 << 24)] = 1024
    timeout_seconds: Seconds = 3600.0
    threads: Annotated[int, Meta(ge=1, le=256)] = 2
    max_input_mib: Annotated[int, Meta(ge=1)] = 16384
    """Of one dataset, as it is stored or sent."""
    max_rows: Annotated[int, Meta(ge=1, le=4_000_000_000)] = 1_000_000_000
    max_row_group_mib: Annotated[int, Meta(ge=1)] = 512
    """Of one Parquet row group, decompressed."""

    @property
    def memory_bytes(self) -> int:
        return self.memory_mib * MIB
