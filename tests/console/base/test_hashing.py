from console.base.hashing import own_code_sha256


def test_the_digest_of_labdecks_code_changes_with_any_file_that_runs(tmp_path):
    names = ("console/runs/loop.py", "probes/mysql.py", "console/worker/src/Worker.java")
    digests = []
    for name in (*names, "console/__pycache__/loop.pyc"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("code")
        digests.append(own_code_sha256.__wrapped__(tmp_path))
    assert len(set(digests)) == len(names)
    assert digests[-1] == digests[-2]
