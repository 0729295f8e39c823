"""Reading a JUnit XML report, in the dialects of Surefire, Gradle, sbt, ScalaTest and pytest."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, XMLParser

from console.base.errors import BadInput
from console.base.redaction import SECRETS
from console.evidence.causes.logs import own_python_frames
from console.evidence.verdict import Test

MAX_REPORT_BYTES, MAX_DEPTH = 1 << 30, 200
MAX_NAME, MAX_MESSAGE, MAX_TRACE = 500, 2000, 8000
_CHUNK_BYTES, _SEARCHED = 64 << 10, 1 << 20
_OUTCOMES = ("failure", "error", "skipped")
_ROOT = re.compile(
    rb"\A[^<]{0,64}(?:<\?.*?\?>\s*|<!--.*?-->\s*|<!DOCTYPE[^>[]*(?:\[.*?\]\s*)?>\s*)*+"
    rb"<(?:\w+:)?testsuites?\b",
    re.S,
)


def is_report(path: Path) -> bool:
    with path.open("rb") as stream:
        return bool(_ROOT.match(stream.read(_CHUNK_BYTES).replace(b"\0", b"")))


def read_report(path: Path) -> Iterator[Test]:
    """Raises BadInput where it stops being XML, after the tests before that."""
    if (size := path.stat().st_size) > MAX_REPORT_BYTES:
        raise BadInput(f"it is larger than the limit of {MAX_REPORT_BYTES >> 30} GiB")
    reader = _Reader()
    parser = XMLParser(target=reader)
    try:
        with path.open("rb") as stream:
            # With each chunk, expat reads an unfinished tag anew, and a message can be huge.
            while chunk := stream.read(max(_CHUNK_BYTES, size // 32)):
                parser.feed(chunk)
        parser.close()
    except (ParseError, LookupError, ValueError) as error:
        yield from reader.tests
        raise BadInput(str(error)) from error
    yield from reader.tests


class _Reader:
    """Keeps of a report only what tells an outcome, and none of the tests' output."""

    def __init__(self) -> None:
        self.tests: list[Test] = []
        self._open: list[tuple[Element, list[str]]] = [(Element(""), [])]

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._open) > MAX_DEPTH:
            raise ValueError(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
        self._open.append((Element(tag.rpartition("}")[2], attributes), []))

    def data(self, text: str) -> None:
        element, texts = self._open[-1]
        if element.tag in _OUTCOMES:
            texts.append(text)

    def end(self, _tag: str) -> None:
        element, texts = self._open.pop()
        parent = self._open[-1][0]
        if element.tag in _OUTCOMES:
            element.text = "".join(texts)
            parent.append(element)
        elif element.tag == "testcase":
            name = (element.get("classname"), element.get("name"))
            self.tests.append(_test(".".join(filter(None, name)), element))
        elif element.tag == "testsuite" and _has_failed_as_a_whole(element):
            self.tests.append(_test(element.get("name", ""), element, failed=True))
        if element.tag in ("testcase", "testsuite"):
            parent.attrib |= {"failures": "0", "errors": "0"}  # Its children speak for it.


def _has_failed_as_a_whole(suite: Element) -> bool:
    """As when its set-up throws, or ScalaTest aborts it."""
    tags = {child.tag for child in suite}
    claims = any(suite.get(key, "0") not in ("0", "") for key in ("failures", "errors"))
    return claims or bool(tags & {"failure", "error"})


def _test(name: str, element: Element, *, failed: bool = False) -> Test:
    name, seconds = _cut(name or "(unnamed)", MAX_NAME), _seconds(element)
    # Surefire's `flakyFailure` is a try before one that passed.
    faults = [child for child in element if child.tag in ("failure", "error")]
    if faults or failed:
        trace = "\n".join(filter(None, (it.text for it in faults))).strip("\n")
        message = next(filter(None, (it.get("message") for it in faults)), trace.strip())
        message = message or next(filter(None, (it.get("type") for it in faults)), "")
        if message == "collection failure":  # pytest's words, whatever the cause.
            message = trace.rpartition("\nE ")[2].strip() or message
        return Test(name, "failed", seconds, _cut(message, MAX_MESSAGE), _cut_trace(trace))
    if (skipped := element.find("skipped")) is not None:
        reason = skipped.get("message") or (skipped.text or "").strip().partition("\n")[0]
        return Test(name, "skipped", seconds, _cut(reason, MAX_NAME))
    is_unrun = element.get("status") in ("notrun", "disabled", "skipped")
    return Test(name, "skipped" if is_unrun else "passed", seconds)


def _seconds(element: Element) -> float | None:
    with suppress(ValueError):
        # Surefire 2 groups thousands.
        seconds = float(re.sub(r",(?=\d{3}\.)", "", element.get("time", "")))
        return seconds if math.isfinite(seconds) and seconds >= 0 else None
    return None


def _cut_trace(trace: str) -> str:
    """A deep library's frames would crowd out the project's own."""
    trace, end = SECRETS.text(trace), MAX_TRACE // 3
    if len(trace) <= MAX_TRACE or not (own := own_python_frames(trace[end:-end][-_SEARCHED:])):
        return _cut(trace, MAX_TRACE)
    places = "".join(f"{it.place}: …\n" for it in reversed(own))[-end:]
    return f"{trace[:end]} …\n{places}… {trace[-end:]}"


def _cut(text: str, most: int) -> str:
    """Java's cause is at a trace's start and Python's at its end. No secret is cut in two."""
    text = SECRETS.text(text)
    return text if len(text) <= most else f"{text[: most // 2]} … {text[-most // 2 :]}"
