"""A bundle as one HTML page that needs no other file and runs no script."""

import time
from pathlib import Path
from typing import Any

from console.base.errors import BadInput
from console.base.files import PUBLIC, is_regular, replace
from console.base.hashing import sha256_file
from console.base.redaction import SECRETS
from console.base.text import format_bytes, format_duration, safe_text
from console.evidence.contents import Contents, contents_of, printable, relative_message
from console.evidence.fingerprints import slot_stories
from console.evidence.judges import Judges
from console.evidence.report import charts
from console.evidence.report.charts import Span, Tally
from console.evidence.report.failures import failures_of
from console.evidence.report.matrix import matrix_of
from console.evidence.results import Reported
from console.evidence.run_facts import RunFacts, facts_of
from console.evidence.verify import verify_bundle
from console.watch.recording.opening import NOTHING_TO_REPLAY, open_tape, tape_files

MAX_ROWS = 1000
MAX_FAILED_TESTS = 20
_SIGNATURE = b'<meta name="generator" content="labdeck report">'


def write_report(bundle: Path, output: Path | None, judges: Judges) -> Reported:
    """By default the page goes beside the bundle. It replaces an earlier report, and only that."""
    folder = bundle.resolve()
    verification = verify_bundle(bundle, judges)
    output = (output or folder.parent).resolve()
    if output.is_dir():
        output /= f"{folder.name}.html"
    if output.is_relative_to(folder):
        raise BadInput(f"{output}: it is inside the bundle, which must not change")
    if output.exists() and not _is_report(output):
        raise BadInput(f"{output}: already exists, and is not a labdeck report")
    contents = contents_of(folder)
    facts = facts_of(contents)
    tally, trouble = _tally_of(folder, facts)
    statuses = {case.name: case for case in facts.cases}
    page = _render(
        name=printable(folder.name),
        verification=verification,
        verdicts={case.name: case.verdict for case in verification.cases},
        statuses=statuses,
        case_seconds=facts.seconds_by_case(),
        facts=facts,
        slot_stories=slot_stories(contents),
        failures=list(failures_of(folder, verification.cases, statuses)),
        matrix=matrix_of(verification.cases),
        diagnoses=list(tally.diagnoses.values()),
        max_tests=MAX_FAILED_TESTS,
        tally=tally,
        trouble=trouble,
        bars=charts.timeline(facts.cases[:MAX_ROWS], tally.span),
        files=_files(contents, set(verification.uncovered)),
        file_count=len(contents.sizes),
        charts=charts,
        max_rows=MAX_ROWS,
    )
    output.parent.mkdir(parents=True, exist_ok=True)
    replace(output, page.encode(), PUBLIC)
    return Reported(printable(output), verification.verdict)


def _is_report(path: Path) -> bool:
    if not is_regular(path):
        return False
    with path.open("rb") as stream:
        return _SIGNATURE in stream.read(512)


def _tally_of(folder: Path, facts: RunFacts) -> tuple[Tally, str | None]:
    """What the recording shows, and why that is not the whole run."""
    moments = [moment for moment in (facts.started_ns, facts.finished_ns) if moment]
    tally = Tally(Span(min(moments, default=0), max(moments, default=0)))
    if not tape_files(folder):
        return tally, NOTHING_TO_REPLAY
    try:
        tape = open_tape(folder)
        moments += [tape.at(0).taken_ns, tape.at(len(tape) - 1).taken_ns]
        tally = Tally(Span(min(moments), max(moments)))
        for snapshot in tape:
            tally.add(snapshot)
    except BadInput as error:
        return tally, relative_message(error, folder)
    return tally, tape.cut and f"it was cut short: {tape.cut}"


def _files(contents: Contents, uncovered: set[str]) -> list[tuple[str, int, str, bool]]:
    return [
        (printable(name), size, sha256_file(contents.folder / name), printable(name) in uncovered)
        for name, size in list(contents.sizes.items())[:MAX_ROWS]
    ]


def _render(**values: Any) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("console.evidence.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"bytes": format_bytes, "duration": _duration, "moment": _moment}
    return environment.get_template("report.html").render(values)


def _shown(value: object) -> object:
    """Applied to everything that the page prints. Only a macro's output is markup already."""
    if hasattr(value, "__html__"):
        return value
    return "–" if value is None else safe_text(SECRETS.text(str(value)), keep_lines=True)


def _duration(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return (
        f"{round(seconds, 3 if seconds < 1 else 1):g}s"
        if seconds < 60
        else format_duration(seconds)
    )


def _moment(moment_ns: int | None) -> str | None:
    if moment_ns is None:
        return None
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(moment_ns // 10**9))
