"""A job's tests: from its reports to its verdict, `diff` and `--junit`."""

import shlex
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, parse, tostring

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from console.evidence.tests import tests_in as saved_tests
from console.runs.jobs.reports import record_tests
from console.suites.command.judge import judge
from tests.support.bundles import make_bundle
from tests.support.projects import FEW_PLUGINS, MENDED_SUMS, PYTEST, SUMS, job, project

RUN = ("run", "command", "--json")
RED = '<testsuite><testcase name="old"><failure message="stale"/></testcase></testsuite>'
GREEN = '<testsuite><testcase classname="A" name="ok" time="1,234.5"/></testsuite>'


@pytest.fixture
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("checkout") / "sums"


def recorded(folder, *reports, argv=("./t.sh",), output=""):
    paths = [folder / f"{number}.xml" for number in range(len(reports))]
    for path, report in zip(paths, reports, strict=True):
        path.write_bytes(report if isinstance(report, bytes) else report.encode())
    (folder / "log").write_text(output)
    return record_tests(paths, argv, folder / "log", folder), saved_tests(folder)


def test_only_the_tests_that_a_job_ran_decide_its_verdict(mariadb_lab, folder):
    pytest_, outside = shlex.join(PYTEST), folder.with_name("outside.xml")
    nested = f"import os\ndef test_it(): assert os.system({pytest_ + ' test_sums.py'!r})"
    jobs = [
        job("hidden", f"{pytest_} -k two; {pytest_} -k zero; exit 0", cwd="."),
        job("canceled", f"{pytest_} skips.py", cwd="."),
        job("unmatched", f"{pytest_} -k nothing", cwd="."),
        job("nested", f"{pytest_} nests.py", cwd="."),
        {"case_id": "own", "argv": [*PYTEST, "-k", "zero", f"--junitxml={outside}"], "cwd": "."},
        job("stale", "mkdir -p out/test-classes; cp TEST-old.xml out/test-classes", cwd="."),
        job("cut", "printf '<testsuite><testcase name=\"a\"/><test' > TEST-cut.xml"),
    ]
    skips = "import pytest\ndef test_it(): pytest.skip('no cluster')"
    files = {"skips.py": skips, "nests.py": nested, "TEST-old.xml": RED, "jobs.json": jobs}
    project(folder, SUMS | files)
    done = mariadb_lab.cli(*RUN, "--jobs", "jobs.json", cwd=folder, env=FEW_PLUGINS)
    cases = {case.name: case for case in judge(Path(done.json["bundle"])).cases}
    assert {name: (it.verdict, len(it.tests)) for name, it in cases.items()} == {
        "hidden": ("fail", 2),
        "canceled": ("evidence_incomplete", 1),
        "unmatched": ("evidence_incomplete", 0),
        "nested": ("pass", 1),
        "own": ("pass", 1),
        "stale": ("pass", 0),
        "cut": ("evidence_incomplete", 1),
    }
    assert cases["hidden"].findings == ("test_sums.test_two failed: AssertionError: one and one",)
    assert "TEST-cut.xml cannot be read" in cases["cut"].findings[0]


def test_a_failure_shows_in_junit_diff_and_the_report_and_is_not_frozen_next(mariadb_lab, folder):
    def run():
        words = (*RUN, "--junit", "out.xml", "--", *PYTEST)
        return mariadb_lab.cli(*words, cwd=folder, env=FEW_PLUGINS).json["bundle"]

    project(folder, SUMS)
    before = run()
    failure = parse(folder / "out.xml").find("*/testcase[@name='test_sums.test_two']/failure")
    assert "one and one" in failure.get("message") and "test_sums.py:4" in failure.text
    page = mariadb_lab.cli("report", before, "--output", folder / "page.html", "--json").json
    assert "one and one" in Path(page["report"]).read_text()
    project(folder, MENDED_SUMS)
    after = run()
    found = mariadb_lab.cli("diff", before, after, "--json").json
    assert [tuple(it.values()) for it in found["tests"]] == [
        ("python: test_sums.test_two", "failed: AssertionError: one and one", "passed")
    ]
    assert [it["name"] for it in found["sources"]] == ["sums.py"]
    assert "one and one" in mariadb_lab.cli("diff", before, after).stdout


def test_a_bundle_whose_runner_read_no_reports_keeps_its_verdict(tmp_path):
    bundle = make_bundle(tmp_path / "bundle", {"old": 0})
    project(bundle / "old-a", {"TEST-old.xml": RED})
    assert judge(bundle).verdict == "pass"


@pytest.mark.parametrize(
    "saved",
    [
        GREEN,
        f'\ufeff<?xml version="1.0"?>\r\n<!-- a <b> -->\r\n<testsuites>{GREEN}</testsuites>',
        f'<?xml version="1.0" encoding="UTF-16"?>{GREEN}'.encode("utf-16"),
        GREEN.replace("<testsuite", '<testsuite xmlns="urn:junit"'),
        pytest.param(f"<!-- {'licence ' * 999} -->{GREEN}", id="licensed"),
        GREEN.replace("/>", '><flakyFailure message="first try"/></testcase>'),
    ],
)
def test_each_way_of_writing_a_pass(tmp_path, saved):
    counts, (test,) = recorded(tmp_path, saved, saved, "<project><testsuite/></project>")
    assert (str(counts), counts.gap, test.name, test.seconds) == ("1 passed", None, "A.ok", 1234.5)


def test_a_suite_that_broke_before_its_tests_is_a_failure(tmp_path):
    counts, tests = recorded(tmp_path, GREEN, '<testsuite name="Broken" errors="1"/>')
    assert (counts.failed, tests[0].name) == (1, "Broken")


def test_a_job_is_a_test_run_only_if_it_shows_so(tmp_path):
    assert recorded(tmp_path, argv=("mvn", "package", "-DskipTests")) == (None, ())
    assert recorded(tmp_path, argv=("./gradlew", ":app:test"))[0].gap == "it executed no test"
    said = "Tests: succeeded 0, failed 0, canceled 3, ignored 0, pending 0\n"
    assert recorded(tmp_path, output=said)[0].gap == "it executed no test"


def test_entities_that_multiply_are_refused(tmp_path):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    bomb = f'<!DOCTYPE t [<!ENTITY e0 "xxxx">{entities}]><testsuite>&e10;</testsuite>'
    assert "cannot be read" in recorded(tmp_path, bomb)[0].gap


def test_a_report_that_nests_without_end_is_refused(tmp_path):
    counts, _ = recorded(tmp_path, GREEN.replace("/>", "/>" + "<a>" * 999))
    assert counts.passed == 1 and "deeper than the limit of 200" in counts.gap


def test_each_cancellation_takes_one_test_that_did_not_fail(tmp_path):
    cases = ["<failure/>", "", "<skipped/>", ""]
    report = "".join(f'<testcase name="A b c">{it}</testcase>' for it in cases)
    said = "- b c !!! CANCELED !!!\n" * 2 + "Tests: succeeded 1, failed 1, canceled 2,"
    counts, _ = recorded(tmp_path, f"<testsuite>{report}</testsuite>", output=said)
    assert (counts.failed, counts.skipped, counts.passed) == (1, 2, 1)


TEXT = st.text(st.characters(categories=("L", "N", "P", "S")), min_size=1, max_size=20)


@settings(max_examples=60)
@given(st.lists(st.tuples(TEXT, st.sampled_from(["", "failure", "error", "skipped"]))), st.data())
def test_a_report_counts_whole_or_says_that_it_is_cut(tmp_path_factory, tests, data):
    suite = Element("testsuite")
    for name, tag in tests:
        case = SubElement(suite, "testcase", name=name)
        if tag:
            SubElement(case, tag, message=name)
    text, folder = tostring(suite), tmp_path_factory.mktemp("report")
    counts, saved = recorded(folder, text)
    assert sorted(it.name for it in saved) == sorted(name for name, _ in tests)
    assert counts.failed == sum(tag in ("failure", "error") for _, tag in tests)
    assert bool(counts.gap) == all(tag == "skipped" for _, tag in tests)
    assert recorded(folder, text[: data.draw(st.integers(10, len(text) - 1))])[0].gap
