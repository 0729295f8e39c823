"""The controls of a replay, named here so that a live console need not import its code."""

from typing import Protocol, runtime_checkable


@runtime_checkable
class Player(Protocol):
    playing: bool
    speed: float
    start_ns: int
    end_ns: int
    cut: str | None

    def toggle(self) -> None: ...

    def set_speed(self, speed: float) -> None: ...

    def step(self, count: int) -> None: ...

    def seek(self, moment_ns: int) -> None: ...

    def jump(self, direction: int) -> str | None: ...
