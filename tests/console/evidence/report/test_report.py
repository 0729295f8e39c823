from html.parser import HTMLParser
from pathlib import Path

import pytest

from console.base.errors import BadInput
from console.evidence.report.charts import Span, Tally
from console.evidence.report.page import write_report
from console.wiring import suite_class
from tests.support.bundles import SECOND, START_NS, as_batch_attempt, edit, make_bundle, snapshot

HOSTILE = """SELECT '</code><script>document.title="x"</script><img src=x onerror=y>' & 1"""
HOSTILE_NAME = '"><script>x'


class Page(HTMLParser):
    def __init__(self, reported):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(Path(reported.report).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_outside_text_stays_text_and_the_page_needs_nothing_else(tmp_path):
    snapshots = [snapshot(n, statements=[HOSTILE, "\x1b[2J\u202e"], pids=[300]) for n in range(3)]
    bundle = make_bundle(
        tmp_path / HOSTILE_NAME, {HOSTILE_NAME: 7}, files={"<b>": b""}, snapshots=snapshots
    )
    reported = write_report(bundle, None, suite_class)
    page = Page(reported)
    assert (reported.report, reported.verdict) == (f"{bundle}.html", "fail")
    for text in (HOSTILE, HOSTILE_NAME, r"\x1b[2J\u202e", "it exited with code 7", "peak 300 MiB"):
        assert text in page.texts
    assert "svg" in page.tags
    assert not page.tags & {"script", "img", "link", "iframe"}
    assert not page.attributes & {"src", "href", "onerror"}


def test_a_reading_that_failed_is_a_gap_in_the_plot():
    tally = Tally(Span(START_NS, START_NS + 4 * SECOND))
    for second, state in enumerate(["watched", "watched", "unknown", "watched", "watched"]):
        tally.add(snapshot(second, statements=["x"] * (second == 1), server=state))
    (line,) = tally.sessions_plot().lines
    assert line.path == "M0,150.0 190,75.0h0.1M570,150.0 760,150.0h0.1"


def test_it_replaces_only_a_report_and_never_enters_the_bundle(tmp_path):
    bundle = make_bundle(tmp_path / "bundle")
    assert write_report(bundle, None, suite_class) == write_report(bundle, tmp_path, suite_class)
    (tmp_path / "notes.html").write_text("mine")
    for output, message in ((tmp_path / "notes.html", "not a labdeck"), (bundle, "inside the")):
        with pytest.raises(BadInput, match=message):
            write_report(bundle, output, suite_class)
    assert (tmp_path / "notes.html").read_text() == "mine"


def test_a_damaged_bundle_still_has_a_report(tmp_path):
    bundle = make_bundle(tmp_path / "bundle", snapshots=[snapshot(0)])
    (bundle / "snapshots.rec").write_text("junk")
    edit(bundle / "run.json", started_ns=10**400)
    texts = Page(write_report(bundle, None, suite_class)).texts
    assert "run.json does not have its recorded digest" in texts
    assert "The recording: snapshots.rec: not a labdeck recording." in texts


def test_impossible_times_in_a_batch_attempt(tmp_path):
    attempt = as_batch_attempt(make_bundle(tmp_path / "attempt"))
    edit(attempt / "smoke-a/result.json", started_ns=-(10**400))
    assert write_report(attempt, None, suite_class).verdict == "fail"


def test_every_folder_that_the_batch_tools_wrote(shared, tmp_path):
    cases = shared / "cases"
    patterns = ("*/attempt-*", "*/capture-*", "*/2026-*", "*/2026-*/*attempt-?")
    for folder in (it for pattern in patterns for it in cases.glob(pattern)):
        reported = write_report(folder, tmp_path, suite_class)
        assert reported.verdict.replace("_", " ") in Page(reported).texts
    assert "peak 2" in (tmp_path / "capture-cold.html").read_text()
