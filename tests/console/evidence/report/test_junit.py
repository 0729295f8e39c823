from xml.etree.ElementTree import fromstring

from hypothesis import given
from hypothesis import strategies as st

from console.evidence.judges import Verification
from console.evidence.report.junit import junit_xml
from console.evidence.verdict import CaseVerdict


def suite_of(verdict, *cases, findings=()):
    found = Verification(verdict, "/b", findings, "labdeck", "command", True, cases, ())
    return fromstring(junit_xml(found)).find("testsuite")


def test_each_verdict_has_its_element():
    suite = suite_of(
        "fail",
        CaseVerdict("a", "pass", seconds=1.5),
        CaseVerdict("b <&>", "fail", ("code 7", "more")),
        CaseVerdict("c", "evidence_incomplete"),
    )
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    cases = [(it.get("name"), it.get("time"), [e.tag for e in it]) for it in suite.iter("testcase")]
    assert cases == [("a", "1.500", []), ("b <&>", "0.000", ["failure"]), ("c", "0.000", ["error"])]
    assert suite.find("*/failure").text == "code 7\nmore"


def test_passing_cases_do_not_make_an_incomplete_run_green():
    suite = suite_of("evidence_incomplete", CaseVerdict("a", "pass"), findings=("not idle",))
    assert suite.find("*/error").get("message") == "not idle"


@given(st.text(st.characters(exclude_categories=()) | st.sampled_from("\0\x1b\uffff\udc80]>")))
def test_any_text_gives_xml(text):
    assert (
        suite_of("fail", CaseVerdict(text, "fail", (text,)), findings=(text,)).get("tests") == "1"
    )
