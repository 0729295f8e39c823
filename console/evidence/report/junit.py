"""A verification as JUnit XML, for CI systems."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from console.base.text import safe_text
from console.evidence.judges import Verification
from console.evidence.verdict import CaseVerdict, worst

# Not `skipped` for a gap, since CI systems count that as green.
_ELEMENTS = {"fail": "failure", "evidence_incomplete": "error"}


def junit_xml(verification: Verification) -> bytes:
    """The report is green only if the verdict is `pass`."""
    cases = list(verification.cases)
    if not cases or worst(case.verdict for case in cases) != verification.verdict:
        cases.append(CaseVerdict("(whole run)", verification.verdict, verification.findings))
    name = _xml_text([f"labdeck.{verification.suite or verification.kind}"])
    totals = {
        "tests": str(len(cases)),
        "failures": str(sum(case.verdict == "fail" for case in cases)),
        "errors": str(sum(case.verdict == "evidence_incomplete" for case in cases)),
        "time": f"{sum(case.seconds or 0 for case in cases):.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, name=name)
    for case in cases:
        time = f"{case.seconds or 0:.3f}"
        test = SubElement(suite, "testcase", name=_xml_text([case.name]), classname=name, time=time)
        if tag := _ELEMENTS.get(case.verdict):
            message = _xml_text(case.findings[:1] or [case.verdict])
            detail = SubElement(test, tag, type=case.verdict, message=message)
            detail.text = _xml_text(case.findings)
    SubElement(suite, "system-out").text = _xml_text([verification.bundle, *verification.findings])
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _xml_text(lines: Sequence[str]) -> str:
    """XML has no spelling at all for control characters, U+FFFE and U+FFFF."""
    return re.sub("[\ufffe\uffff]", "\ufffd", "\n".join(map(safe_text, lines)))
