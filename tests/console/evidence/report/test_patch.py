"""The patch, applied by git, turns one bundle's source into the other's."""

import subprocess
import zipfile

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from console.evidence.report import patch
from console.evidence.report.patch import patch_between
from console.evidence.results import Change

LINES = st.lists(st.sampled_from(["a\n", "b\n", "\tc\r\n", "\n", "-- d\n", "é\x0c"]), max_size=25)
TREES = st.dictionaries(st.sampled_from(["f", "src/g.py", "数 h"]), LINES.map("".join))


def java_tests(first_line, names):
    methods = (f"\n  @Test\n  void {it}() {{\n    check{it}();\n  }}\n" for it in names)
    return {"f": f"{first_line}\nclass T {{\n{''.join(methods)}}}\n"}


def patch_of(folder, before, after, executable=()):
    for side, files in (("before", before), ("after", after)):
        (folder / side / "candidate").mkdir(parents=True)
        with zipfile.ZipFile(folder / side / "candidate" / "source.zip", "w") as archive:
            for name, text in files.items():
                member = zipfile.ZipInfo(name)
                member.external_attr = (0o755 if (side, name) in executable else 0o644) << 16
                archive.writestr(member, text)
    changed = (name for name in {*before, *after} if before.get(name) != after.get(name))
    changes = tuple(Change(name, None, None) for name in changed)
    return patch_between(folder / "before", folder / "after", changes)


@pytest.mark.parametrize("most_lines", [5000, 4])
@settings(max_examples=30)
@given(before=TREES, after=TREES)
@example(before={"f": "a\n" * 20}, after={"f": "a\n" * 21})
@example(before={"f": "a\n" * 9 + "b\n" + "a\n" * 9}, after={"f": "a\n" * 18})
@example(before=java_tests("import a;", "ABCD"), after=java_tests("import b;", "ABxCD"))
def test_git_applies_it(tmp_path_factory, most_lines, before, after):
    folder = tmp_path_factory.mktemp("patch")
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(patch, "MAX_COMPARED_LINES", most_lines)
        text = patch_of(folder, before, after)
    with zipfile.ZipFile(folder / "before" / "candidate" / "source.zip") as archive:
        (tree := folder / "tree").mkdir()
        archive.extractall(tree)
    if text:
        subprocess.run(["git", "apply"], input=text.encode(), cwd=tree, check=True)
    files = (path for path in tree.rglob("*") if path.is_file())
    assert {str(it.relative_to(tree)): it.read_bytes().decode() for it in files} == after


def test_a_mode_shows_and_what_is_no_text_is_only_named(tmp_path):
    before, after = {"run.sh": "x\n", "a.bin": "\0a"}, {"run.sh": "x\n", "a.bin": "\0b"}
    assert patch_of(tmp_path, before, after, [("after", "run.sh")]).splitlines() == [
        "# a.bin differs, and is binary or larger than 1 MiB.",
        "diff --git a/run.sh b/run.sh",
        "old mode 100644",
        "new mode 100755",
    ]
