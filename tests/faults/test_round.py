import pytest

from tests.faults.checker import figures, violations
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
    stage = play(tmp_path, seed=1, operations=8, faults=0, slots=1, cast=cast, idle_gate=False)
    assert any(found.startswith("handed_on_busy") for found in violations(stage))
