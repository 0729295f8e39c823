import pytest

from console.base.redaction import SECRETS


@pytest.fixture
def secret():
    SECRETS.add(value := "hunter2-of-the-evidence-tests")
    return value.encode()
