"""A real server that claims to be another version."""

import pytest

from console.lab.servers.files import options_file
from probes.mysql.observer import Observer
from tests.support.operating import open_transaction
from tests.support.waiting import eventually


@pytest.mark.parametrize("claimed", ["8.4.3", "11.4.2-MariaDB", "42.0.0-lab"])
async def test_features_are_probed_and_never_inferred_from_the_version(own_lab, claimed):
    lab = own_lab()
    slot = lab.pool.slot("a")
    lab.kill_server()
    options = options_file(slot.source)
    options.write_text(f"{options.read_text()}\n[mysqld]\nversion={claimed}\n")
    lab.start_servers()
    open_transaction(lab)
    observer = Observer("a/source", slot.address("source"))

    async def reading_with_the_transaction():
        reading = await observer.read()
        return reading.transactions and reading

    try:
        reading = await eventually(reading_with_the_transaction, every=0.2)
    finally:
        await observer.close()
    identity = reading.identity
    assert (identity.version, identity.engine, reading.gaps) == (claimed, "mariadb", {})
    assert identity.uuid == slot.source.uuid
