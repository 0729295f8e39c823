"""Copying a folder from a real SSH host. test_remote.py copies a real run's."""

import os
import random

import pytest

from console.base.errors import BadInput, LabError, Unknown
from console.config import Host
from console.evidence.fetching import ListedFile, Listing, fetch_bundle
from console.watch.origins.remote import RemoteOrigin
from tests.support.labs import LABDECK
from tests.support.relay import Relay
from tests.support.sshd import SshClient, Sshd

LARGE = random.Random(0).randbytes(5 << 20)


@pytest.fixture
def relay(tmp_path, monkeypatch):
    client = SshClient(tmp_path / "client")
    monkeypatch.setenv("LABDECK_SSH_CONFIG", str(client.config))
    with Sshd(tmp_path / "sshd") as sshd, Relay(sshd.port) as made:
        sshd.install_labdeck(LABDECK, tmp_path / "absent.toml")
        client.add("rig", sshd, port=made.port)
        yield made


@pytest.fixture
async def origin(relay):
    async with RemoteOrigin(Host(name="rig"), owner="ann", readonly=True) as made:
        yield made


@pytest.fixture
def attempt(tmp_path):
    folder = tmp_path / "attempt 1"
    (folder / "case").mkdir(parents=True)
    (folder / "case" / "large.bin").write_bytes(LARGE)
    return folder


async def test_files_arrive_and_links_do_not(origin, attempt, tmp_path):
    (attempt / "$(空) *").touch()
    (attempt / "link").symlink_to(attempt / "case")
    fetched = await fetch_bundle(origin, attempt, tmp_path / "home")
    copy = tmp_path / "home" / "attempt 1"
    assert (fetched.bundle, fetched.files, fetched.verdict) == (str(copy), 2, None)
    assert sorted(path.name for path in copy.iterdir()) == ["$(空) *", "case"]
    assert (copy / "case" / "large.bin").read_bytes() == LARGE


async def test_a_cut_or_a_change_on_the_way_leaves_nothing(origin, relay, attempt, tmp_path):
    home = tmp_path / "home"
    with pytest.raises(Unknown, match="cannot copy files from rig"):
        await fetch_bundle(origin, attempt, home, lambda _: relay.cut())
    relay.restore()
    large = attempt / "case" / "large.bin"
    with pytest.raises(LabError, match=r"case/large\.bin changed on its way"):
        await fetch_bundle(origin, attempt, home, lambda _: os.truncate(large, 3 << 20))
    assert not list(home.iterdir())


async def test_a_listing_cannot_lead_out_of_the_copy(origin, attempt, tmp_path, monkeypatch):
    async def listing(_):
        name = b"../attempt 1/case/large.bin"
        return Listing(os.fsencode(attempt), (ListedFile(name, len(LARGE), ""),))

    monkeypatch.setattr(origin, "call", listing)
    with pytest.raises(BadInput, match="not a plain path"):
        await fetch_bundle(origin, attempt, tmp_path / "home")
    assert not list((tmp_path / "home").iterdir())
