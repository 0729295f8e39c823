import json
import subprocess
import sys
from importlib.metadata import requires, version
from pathlib import Path

from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


def sbom(*arguments):
    command = [sys.executable, ROOT / "scripts/sbom", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_sbom_is_valid_and_lists_the_product_alone(tmp_path):
    assert sbom(tmp_path / "sbom.json").returncode == 0
    text = (tmp_path / "sbom.json").read_text()
    validator = JsonStrictValidator(SchemaVersion.V1_6)  # It carries the official schemas.
    assert validator.validate_str(text) is None
    assert validator.validate_str(text.replace('"library"', '"libary"')) is not None

    bom = json.loads(text)
    versions = {it["name"]: it["version"] for it in bom["components"]}
    needs = {it["ref"]: set(it["dependsOn"]) for it in bom["dependencies"]}
    declared = [line for line in requires("labdeck") if "extra ==" not in line]
    assert needs["labdeck"] == {Requirement(line).name for line in declared}
    assert set().union(*needs.values()) == versions.keys()
    assert versions["botocore"] == version("botocore") and "pytest" not in versions


def test_an_installation_without_the_product_is_an_error(tmp_path):
    done = sbom("--site-packages", tmp_path)
    assert (done.returncode, done.stderr) == (1, "sbom: labdeck is not installed\n")
