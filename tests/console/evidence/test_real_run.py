"""One real run's bundle through every reader."""

import html
from pathlib import Path
from xml.etree import ElementTree

from console.evidence.archive.writing import archive_bundles
from console.evidence.report.page import write_report
from console.evidence.verify import verify_bundle
from console.watch.origins.replay import ReplayOrigin
from console.wiring import suite_class
from tests.support.bundles import read
from tests.support.operating import run_arguments

STATEMENT = "SELECT '<script>document.title=1</script>', SLEEP(4)"


def test_a_real_bundle_verifies_replays_reports_and_archives(mariadb_lab, tmp_path):
    jobs = {
        "script": f"connect().cursor().execute({STATEMENT!r})",
        "broken": "time.sleep(3); sys.exit(7)",
    }
    arguments = run_arguments(mariadb_lab, jobs)
    ended = mariadb_lab.cli(*arguments, "--slots", "a", "--junit", tmp_path / "junit.xml").json
    bundle = Path(ended["bundle"]).rename(tmp_path / "moved")

    found = verify_bundle(bundle, suite_class)
    assert (found.verdict, found.intact, found.uncovered) == ("fail", True, ())
    assert list(found.findings) == ended["findings"] == ["broken: it exited with code 7"]
    junit = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert (junit.get("tests"), junit.get("failures")) == ("2", "1")

    replay = ReplayOrigin(bundle)
    assert replay.cut is None
    assert "exits" in " ".join(iter(lambda: replay.jump(1), None))

    page = Path(write_report(bundle, None, suite_class).report).read_text()
    assert STATEMENT in html.unescape(page)
    assert "<script" not in page

    archive_bundles(mariadb_lab.lab(), [bundle], tmp_path / "out", None, suite_class)
    idle = {"sessions": "", "transactions": ""}
    cleanup = read(tmp_path / "out/final-cleanup.json")
    assert cleanup["a"] == {"lease_released": True, "source": idle, "state": idle}
    assert read(tmp_path / "out/credential-scan.json")["actual_secret_matches"] == 0
    assert read(tmp_path / "out/candidate.json") == read(bundle / "candidate/candidate.json")
