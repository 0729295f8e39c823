"""Open, verify, archive, report on and copy home a bundle."""

from pathlib import Path

from console import suite_actions
from console.base.errors import Refused
from console.base.files import expanded
from console.base.text import counted, format_bytes
from console.runs.queries import read_run
from screens.shell.forms import Field, Form
from screens.shell.notices import Tone
from screens.shell.operator import Operator
from screens.views.runs.files import FilesView

_TONES: dict[str, Tone] = {"pass": "good", "fail": "bad", "evidence_incomplete": "warning"}


async def files(op: Operator) -> None:
    if not (bundle := await _selected(op)):
        raise Refused(f"Select a run first, in the runs view ({op.keys.key('runs')}).")
    op.tab.open(FilesView(op.tab.context, op.subject._replace(bundle=bundle)))


async def verify(op: Operator) -> None:
    answers = await op.ask(Form("Verify a bundle", "verify", fields=[await _bundle_field(op)]))
    bundle = Path(answers["bundle"])
    checked = await op.perform(
        f"Verifying {bundle.name}", suite_actions.verify.request(bundle=bundle)
    )
    findings = "".join(f"\n{finding}" for finding in checked.findings)
    op.tell(f"{bundle.name} verifies as {checked.verdict}.{findings}", _TONES[checked.verdict])


async def archive(op: Operator) -> None:
    output = Field(
        "output",
        "Output",
        help="A new folder. Empty: a dated one in the output folder.",
        path="lab",
    )
    fields = [await _bundle_field(op), output]
    answers = await op.ask(Form("Archive a bundle", "archive", fields=fields))
    bundle = Path(answers["bundle"])
    request = suite_actions.archive.request(bundles=(bundle,), output=_path(answers["output"]))
    archived = await op.perform(f"Archiving {bundle.name}", request)
    notes = "".join(f"\n{note}" for note in archived.notes)
    op.tell(f"Archived to {archived.output} ({archived.verdict}).{notes}", _TONES[archived.verdict])


async def report(op: Operator) -> None:
    output = Field("output", "Page", help="An HTML file. Empty: beside the bundle.", path="lab")
    answers = await op.ask(
        Form("Write a report", "write", fields=[await _bundle_field(op), output])
    )
    bundle = Path(answers["bundle"])
    request = suite_actions.report.request(bundle=bundle, output=_path(answers["output"]))
    op.tell(f"Wrote {(await op.perform(f'Reporting on {bundle.name}', request)).report}")


async def fetch(op: Operator) -> None:
    from console.evidence.fetching import fetch_bundle
    from console.watch.origins.remote import RemoteOrigin

    assert isinstance(op.origin, RemoteOrigin), "the controller offers this for other hosts only"
    home = Field(
        "output",
        "Into",
        ".",
        "A folder on this machine.",
        required=True,
        remember=True,
        path="here",
    )
    answers = await op.ask(
        Form("Copy a bundle home", "copy", fields=[await _bundle_field(op), home])
    )
    bundle, output = Path(answers["bundle"]), expanded(answers["output"])
    with op.activity(f"Copying {bundle.name}") as on_progress:
        fetched = await fetch_bundle(op.origin, bundle, output, on_progress)
    size = f"{counted(fetched.files, 'file')}, {format_bytes(fetched.bytes)}"
    op.tell(f"Copied to {fetched.bundle}: {size}, checked on arrival.")


async def _selected(op: Operator) -> str | None:
    if op.subject.bundle or not op.subject.run:
        return op.subject.bundle
    return (await op.origin.call(read_run.request(run=op.subject.run))).bundle


async def _bundle_field(op: Operator) -> Field:
    selected = await _selected(op)
    hint = "The folder that a run left."
    return Field(
        "bundle", "Bundle", selected or "", hint, required=True, remember=not selected, path="lab"
    )


def _path(text: str) -> Path | None:
    return Path(text) if text else None
