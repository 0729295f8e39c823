import os

import pytest

from console.base.errors import BadInput
from console.evidence.queries import PAGE_BYTES, list_batch_bundles, list_files, read_file
from console.lab.context import Lab
from tests.support.bundles import START_NS, as_batch_attempt, make_bundle


async def pages_of(folder, name):
    offset, texts = 0, []
    while offset is not None:
        page = await read_file(Lab(), bundle=folder, path=name, offset=offset)
        texts.append(page.text)
        offset = page.next_offset
    return texts


async def test_files_are_listed_in_pages(tmp_path):
    bundle = make_bundle(tmp_path / "bundle")
    page = await list_files(Lab(), bundle=bundle, offset=6, limit=5)
    assert page.total == 8
    assert [file.path for file in page.files] == ["smoke-a/result.json", "smoke-a/runner.log"]
    assert page.files[1].size == 5


@pytest.mark.parametrize("text", ["说明 line\n" * 20_000, "说" * 60_000], ids=["lines", "one line"])
async def test_pages_join_up(tmp_path, text):
    (tmp_path / "log").write_text(text)
    pages = await pages_of(tmp_path, "log")
    assert len(pages) > 2
    assert "".join(pages) == text


async def test_a_secret_across_two_pages_is_redacted(tmp_path, secret):
    (tmp_path / "log").write_bytes(b"." * (PAGE_BYTES - 9) + secret + b"\xff")
    assert "".join(await pages_of(tmp_path, "log")).lstrip(".") == r"[REDACTED]\xff"


async def test_a_binary_file_is_not_shown(tmp_path):
    (tmp_path / "heap").write_bytes(b"\0\1")
    page = await read_file(Lab(), bundle=tmp_path, path="heap")
    assert (page.binary, page.text, page.size) == (True, "", 2)


async def test_nothing_outside_is_read(tmp_path):
    bundle = make_bundle(tmp_path / "bundle")
    (tmp_path / "private").write_text("private")
    (bundle / "link").symlink_to(tmp_path / "private")
    (bundle / "up").symlink_to(tmp_path)
    os.mkfifo(bundle / "pipe")
    for path in ("../private", str(tmp_path / "private"), "link", "up/private", "pipe", "a\0"):
        with pytest.raises(BadInput):
            await read_file(Lab(), bundle=bundle, path=path)


async def test_batch_bundles_are_listed_newest_first(tmp_path):
    for number, name in enumerate(["day/old", "new", "day/newest"]):
        attempt = as_batch_attempt(make_bundle(tmp_path / "lab" / name))
        os.utime(attempt / "plan.json", (number, number))
    make_bundle(tmp_path / "lab/own")
    (tmp_path / "labdeck.toml").write_text('folders = ["lab", "gone"]')
    page = await list_batch_bundles(Lab(tmp_path / "labdeck.toml"), offset=1)
    assert (page.total, [run.id for run in page.runs]) == (3, ["new", "old"])
    run = page.runs[0]
    assert (run.suite, run.started_ns, run.cases[0].state) == ("command", START_NS, "done")
