import pytest

from tests.faults.checker import Story, figures, violations, wrong_writes
from tests.faults.injector import FAULTS
from tests.faults.round import cast_of, play

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    return play(
        tmp_path_factory.mktemp("round"),
        seed=1,
        operations=60,
        faults=len(FAULTS),
        slots=3,
        cast=cast_of(3),
    )


def test_the_invariants_hold_through_a_round_of_faults(stage):
    assert violations(stage) == []
    counts = figures(stage)
    assert counts["operations"] >= 60 and counts["faults"] == len(FAULTS)
    assert counts["leases granted"] > len(stage.slots)


def test_the_checker_fails_without_the_idle_gate(tmp_path):
    cast = {"ann": ("linger",), "bo": ("linger",)}
    stage = play(
        tmp_path, seed=1, operations=8, faults=0, slots=1, cast=cast, without=["idle-gate"]
    )
    assert any(found.startswith("handed_on_busy") for found in violations(stage))


@pytest.mark.parametrize(
    ("guard", "cast", "writer"),
    [
        ("logins", {"unnamed1": ("hold_long",), "unnamed2": ("pass_a_job",)}, "job"),
        ("own-workers", {"ann": ("leave_an_event",), "bo": ("hold_long",)}, "event"),
        ("own-workers", {"ann": ("leave_a_replica",), "bo": ("hold_long",)}, "replica"),
        ("descendants", {"ann": ("leave_a_daemon",), "bo": ("hold_long",)}, "renamed daemon"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_the_checker_sees_writes_under_the_wrong_lease_without_a_guard(
    tmp_path, guard, cast, writer
):
    def is_caught(stage):
        return any(f"'s {writer} wrote to slot a" in it for it in wrong_writes(Story(stage)))

    stage = play(
        tmp_path, seed=1, operations=80, faults=0, slots=1, cast=cast, without=[guard],
        until=is_caught,
    )  # fmt: skip
    assert is_caught(stage)
    assert any(it.startswith("wrong_writes") for it in violations(stage))
