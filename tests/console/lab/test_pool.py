import json
import os

import pytest

from console.base.errors import BadInput, Refused
from console.lab.context import Lab
from console.lab.pool import load_pool


@pytest.fixture
def pool_file(own_lab):
    return own_lab(slots=2, start=False).folder / "pool.json"


@pytest.mark.parametrize(
    "name", ["batch-tools/pool.json", "lab-published/2026-10-25-cdc-lab-pool/pool-attempt-2.json"]
)
def test_a_batch_pool_is_adopted_as_a_bare_config(shared, name):
    assert [slot.source.port for slot in Lab(shared / "cases" / name).pool.slots] == [14365, 14375]


@pytest.mark.parametrize(
    ("role", "key", "value", "cause"),
    [
        ("source", "port", 3306, "protected - at `$.slots[1].source.port`"),
        ("source", "port", "14365", "Expected `int`, got `str` - at `$.slots[1].source.port`"),
        ("state", "uuid", "ABCDEF00-0000-4000-8000-000000000000", "lowercase"),
        ("state", "datadir", "/var/lib/mysql", "must be below"),
        (None, "id", "a", "at `$.slots[1]."),
        (None, "id", "../x", "letters and digits"),
        (None, "credentials_ref", "/etc/passwd", "credentials must be under"),
    ],
)
def test_a_fault_names_the_file_field_and_cause(pool_file, role, key, value, cause):
    pool = json.loads(pool_file.read_text())
    (pool["slots"][1][role] if role else pool["slots"][1])[key] = value
    pool_file.write_text(json.dumps(pool))
    with pytest.raises(BadInput) as fault:
        load_pool(pool_file)
    assert str(pool_file) in str(fault.value)
    assert cause in str(fault.value)


def test_credentials_may_be_one_login_or_one_for_each_role_but_must_be_private(pool_file):
    slot = load_pool(pool_file).slot("a")
    slot.credentials_ref.parent.mkdir(parents=True)
    logins = {role: {"user": role, "password": f"{role}-pw-5150"} for role in ("source", "state")}
    slot.credentials_ref.write_text(json.dumps(logins))
    slot.credentials_ref.chmod(0o640)
    with pytest.raises(BadInput, match="chmod 600"):
        slot.login("source")
    slot.credentials_ref.chmod(0o600)
    variables = slot.variables()
    assert variables["CDC_WINDOW_STATE_PASSWORD"] == "state-pw-5150"
    assert variables["CDC_WINDOW_MYSQL_USER"] == "source"


def test_another_account_is_refused_and_told_whose_pool_it_is(pool_file, monkeypatch):
    root = load_pool(pool_file).runtime_root
    root.mkdir(exist_ok=True)
    monkeypatch.setattr(os, "geteuid", lambda: root.stat().st_uid + 1)
    with pytest.raises(Refused, match=f"belongs to the account {root.owner()}"):
        load_pool(pool_file)
