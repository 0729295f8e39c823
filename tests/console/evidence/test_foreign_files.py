"""Whatever a stranger's JSON says, each reader gives an answer or a message."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from console.base.errors import LabError
from console.base.files import json_bytes
from console.evidence.archive.writing import archive_bundles
from console.evidence.report.diff import diff_bundles
from console.evidence.report.junit import junit_xml
from console.evidence.report.page import write_report
from console.evidence.verify import verify_bundle
from console.lab.context import Lab
from console.wiring import suite_class
from tests.support.bundles import make_bundle, read

ODD_VALUES = [None, True, -1, 10**400, 1e308, "", "../x", "\0", "x" * 5000, [], [[]], {}, {"": 1}]


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def check_every_reader(original, choose):
    with tempfile.TemporaryDirectory() as scratch:
        bundle = shutil.copytree(original, Path(scratch, "bundle"), copy_function=shutil.copyfile)
        path = choose.draw(st.sampled_from(sorted(bundle.rglob("*.json"))))
        document = read(path)
        every = list(places(document))
        parent, key = every[choose.draw(st.integers(0, len(every) - 1))]
        parent[key] = choose.draw(st.sampled_from(ODD_VALUES))
        path.write_bytes(json_bytes(document))

        found = verify_bundle(bundle, suite_class)
        assert found.findings or found.verdict == "pass"
        assert junit_xml(found)
        assert write_report(bundle, None, suite_class).verdict == found.verdict
        assert msgspec.json.encode(diff_bundles(original, bundle, suite_class))
        with suppress(LabError):
            archive_bundles(Lab(), [bundle], Path(scratch, "out"), None, suite_class)
            assert verify_bundle(Path(scratch, "out"), suite_class).verdict == found.verdict


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    return make_bundle(tmp_path_factory.mktemp("own") / "bundle")


@settings(max_examples=25)
@given(st.data())
def test_labdecks_bundle(own, choose):
    check_every_reader(own, choose)


@pytest.mark.parametrize("name", ["attempt-mixed", "capture-cold"])
@settings(max_examples=25)
@given(choose=st.data())
def test_the_batch_tools_folders(shared, name, choose):
    check_every_reader(shared / "cases/batch-tools" / name, choose)
