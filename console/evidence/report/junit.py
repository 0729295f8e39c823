"""A verification as JUnit XML, for CI systems."""

import re
from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from console.base.text import safe_text
from console.evidence.judges import Verification
from console.evidence.verdict import CaseVerdict, Test, worst

# Not `skipped` for a gap, since CI systems count that as green.
_ELEMENTS = {"fail": "failure", "evidence_incomplete": "error"}
_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit_xml(verification: Verification) -> bytes:
    """The report is green only if the verdict is `pass`."""
    cases = list(verification.cases)
    if not cases or worst(case.verdict for case in cases) != verification.verdict:
        cases.append(CaseVerdict("(whole run)", verification.verdict, verification.findings))
    name = _xml_text([f"labdeck.{verification.suite or verification.kind}"])
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=name)
    suite.extend(_of_case(case, name) for case in cases)
    SubElement(suite, "system-out").text = _xml_text([verification.bundle, *verification.findings])
    for case in (it for it in cases if it.tests):
        suite = SubElement(root, "testsuite", name=_xml_text([case.name]))
        suite.extend(_of_test(test, case.name) for test in case.tests)
    for element in (*root, root):
        tags = Counter(it.tag for it in element.iter())
        totals = {key: str(tags[tag]) for key, tag in _TOTALS.items()}
        # A test's time is part of its case's.
        timed = (root[0] if element is root else element).iter("testcase")
        element.attrib |= totals | {"time": f"{sum(float(it.attrib['time']) for it in timed):.3f}"}
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _of_case(case: CaseVerdict, suite: str) -> Element:
    time = f"{case.seconds or 0:.3f}"
    element = Element("testcase", name=_xml_text([case.name]), classname=suite, time=time)
    if tag := _ELEMENTS.get(case.verdict):
        said = [*filter(None, [case.cause]), *case.findings]
        message = _xml_text(said[:1] or [case.verdict])
        SubElement(element, tag, type=case.verdict, message=message).text = _xml_text(said)
    return element


def _of_test(test: Test, case: str) -> Element:
    """The case is its class, since several cases may run one test."""
    names = {"name": _xml_text([test.name]), "classname": _xml_text([case])}
    element = Element("testcase", names, time=f"{test.seconds or 0:.3f}")
    if test.outcome != "passed":
        tag = "failure" if test.outcome == "failed" else "skipped"
        detail = SubElement(element, tag, message=_xml_text(test.message.splitlines()))
        detail.text = _xml_text(test.trace.splitlines())
    return element


def _xml_text(lines: Sequence[str]) -> str:
    """XML has no spelling at all for control characters, U+FFFE and U+FFFF."""
    return re.sub("[\ufffe\uffff]", "\ufffd", "\n".join(map(safe_text, lines)))
