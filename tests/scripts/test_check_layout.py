import pytest

from scripts.check_layout import MAX_MODULES, faults


@pytest.mark.parametrize(
    "copy",
    [
        "await asyncio.sleep(0.1)",
        "fcntl.flock(stream, mode)",
        "hashlib.sha256()",
        "draft.rename(target)",
        "subprocess.Popen(argv)",
        "os.kill(pid, 9)",
        "await mysql.connect(address)",
        'folder / "index.json"',
    ],
)
def test_a_second_copy_of_a_mechanism_is_named(copy, tmp_path):
    (tmp_path / "console").mkdir()
    (tmp_path / "console/new.py").write_text(f"import os\n{copy}\n")
    assert [it.partition(" ")[0] for it in faults(tmp_path)] == ["console/new.py:2:"]


def test_a_crowded_folder_is_named(tmp_path):
    (tmp_path / "screens").mkdir()
    for number in range(MAX_MODULES + 1):
        (tmp_path / f"screens/m{number}.py").touch()
    assert faults(tmp_path) == ["screens: 17 modules; split it"]
