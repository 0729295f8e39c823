import pytest

from tests.support.rule_plans import Bench


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
