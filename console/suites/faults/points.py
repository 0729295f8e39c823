"""From the commits of the trial with no fault to the trials of a sweep."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from console.base.hashing import sha256_bytes
from console.base.text import shortened
from console.suites.faults.plan import PointFault
from console.suites.faults.records import Aim, Point, Shape

_LABEL_CHARACTERS = 70


@lru_cache(maxsize=4096)
def shape_id(shape: frozenset[str]) -> str:
    """The same in every run and candidate, so that a trial's name is too."""
    return sha256_bytes("\n".join(sorted(shape)).encode())[:6]


def usual_points(shape: Shape) -> Iterator[Point]:
    for nth in range(1, 3 if shape.commits > 2 else 2):
        yield Point(shape, nth)
    if shape.commits > 1:
        yield Point(shape, shape.commits, is_last=True)


def every_point(shape: Shape) -> Iterator[Point]:
    return (Point(shape, nth) for nth in range(1, shape.commits + 1))


def point_named(name: str, shapes: Sequence[Shape]) -> Point | None:
    server, identity, place = name.split("-")[:3]
    shape = next((it for it in shapes if (it.server, it.id) == (server, identity)), None)
    if shape and place == "last":
        return Point(shape, shape.commits, is_last=True)
    return Point(shape, int(place)) if shape else None


def aim_at(point: Point, fault: PointFault, shapes: Sequence[Shape]) -> Aim:
    shape, label = point.shape, shortened(point.shape.label, _LABEL_CHARACTERS)
    labels = [shortened(it.label, _LABEL_CHARACTERS) for it in shapes if it.server == shape.server]
    if labels.count(label) > 1:
        label += f" ({shape.id})"
    row = f"{shape.server} {'last' if point.is_last else f'#{point.nth}'}: {label}"
    return Aim(f"{point.name}-{fault}", point=point, fault=fault, row=row)
