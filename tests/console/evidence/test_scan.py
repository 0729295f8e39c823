import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile

import pytest
import zstandard
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from console.base.files import CHUNK_BYTES
from console.evidence import scan
from console.evidence.scan import SecretScan, is_binary
from console.watch.recording.writer import Recorder
from tests.support.bundles import snapshot


def zipped(data, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        archive.writestr("inner", data)
    return buffer.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("inner")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def executable_jar(data):
    return b"#!/bin/sh\n" + b"# launcher\n" * 1000 + zipped(data)


WRAPPERS = [zipped, tarred, executable_jar, gzip.compress, bz2.compress, lzma.compress]
WRAPPERS.append(zstandard.compress)


def objection(folder, data):
    (folder / "file").write_bytes(data)
    return SecretScan().objection_to(folder / "file")


@settings(max_examples=50, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(wrappers=st.lists(st.sampled_from(WRAPPERS), min_size=1, max_size=4), leaks=st.booleans())
def test_a_secret_is_found_under_any_wrapping(tmp_path, secret, wrappers, leaks):
    data = b"password=" + (secret if leaks else secret[:-1]) + b"\n" * 500
    for wrap in wrappers:
        data = wrap(data)
    found = objection(tmp_path, data)
    assert found.startswith("holds a secret") if leaks else found is None
    assert is_binary(tmp_path / "file")


def test_a_secret_across_two_chunks_is_found(tmp_path, secret):
    assert objection(tmp_path, b"." * (scan.HEAD_BYTES + CHUNK_BYTES - 5) + secret)


def test_a_recording_is_searched_even_when_cut(tmp_path, secret):
    with Recorder(tmp_path / "r") as recorder:
        for second in range(100):
            recorder.add(snapshot(second, statements=[secret.decode()[:-1] * 20]))
        clean = (tmp_path / "r").read_bytes()
        recorder.add(snapshot(100, statements=[secret.decode()]))
        size = (tmp_path / "r").stat().st_size
        recorder.add(snapshot(101, statements=[os.urandom(50).hex()]))
    cut = (tmp_path / "r").read_bytes()[: size + 20]
    assert secret not in cut
    assert objection(tmp_path, cut) == "holds a secret"
    assert objection(tmp_path, clean[:-3]) is None


@pytest.mark.parametrize(
    "data",
    [zipped(b"x" * 99)[:-30], gzip.compress(b"x" * 99)[:-9], zipped(b"x", zipfile.ZIP_BZIP2)],
    ids=["cut zip", "cut gzip", "bzip2 in a zip"],
)
def test_what_cannot_be_searched_is_not_called_clean(tmp_path, secret, data):
    assert objection(tmp_path, data).startswith("cannot be searched")


@pytest.mark.parametrize("text", [b"BZh is a prefix", b"#!/bin/sh\n", b"." * 257 + b"ustard"])
def test_text_that_starts_like_an_archive_is_text(tmp_path, secret, text):
    assert objection(tmp_path, text) is None
    assert not is_binary(tmp_path / "file")


def test_limits(tmp_path, secret, monkeypatch):
    data = b"x"
    for _ in range(scan.MAX_DEPTH + 1):
        data = zipped(data)
    assert "past the limits" in objection(tmp_path, data)
    monkeypatch.setattr(scan, "MAX_EXPANDED_BYTES", 1000)
    assert "expands past the limit" in objection(tmp_path, zipped(bytes(2000)))
