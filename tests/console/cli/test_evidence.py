from tests.support.bundles import as_batch_attempt, edit, make_bundle
from tests.support.labs import run_labdeck


def test_verify_exits_with_the_verdict_and_needs_no_config(tmp_path):
    make_bundle(tmp_path / "pass")
    make_bundle(tmp_path / "evidence_incomplete", close=False)
    as_batch_attempt(make_bundle(tmp_path / "fail", {"\x1b[2J": 1}))
    for verdict, code in (("pass", 0), ("evidence_incomplete", 3)):
        done = run_labdeck("--readonly", "verify", verdict, "--json", cwd=tmp_path)
        assert (done.returncode, done.json["verdict"]) == (code, verdict)
        assert done.json["bundle"] == str(tmp_path / verdict)
        assert bool(done.json["findings"]) == bool(code)
    done = run_labdeck("verify", "fail", cwd=tmp_path)
    assert done.returncode == 1
    assert "  \\x1b[2J: it exited with code 1\nNo digest covers 3 files:\n" in done.stdout
    assert run_labdeck("verify", "nothing", cwd=tmp_path).returncode == 2


def test_archive_and_report_have_default_places(tmp_path):
    make_bundle(tmp_path / "bundle")
    done = run_labdeck("archive", "bundle", cwd=tmp_path)
    assert "Credentials: not scanned" in done.stdout
    assert len(list(tmp_path.glob("*-published/evidence.zip"))) == 1
    done = run_labdeck("report", "bundle", cwd=tmp_path)
    assert done.stdout == f"{tmp_path / 'bundle.html'}\n"


def test_diff_shows_sources_environment_verdicts_and_timings(tmp_path):
    old = make_bundle(
        tmp_path / "old", {"a": 0, "b": 1}, sources={"same": "", "x": "1", "gone": ""}
    )
    new = make_bundle(tmp_path / "new", {"a": 0, "b": 0, "c": 0}, sources={"same": "", "x": "2"})
    edit(new / "run.json", environment={"python": "3.13"})
    found = run_labdeck("diff", old, new, "--json").json
    assert [(it["name"], it["after"] is None) for it in found["sources"]] == [
        ("gone", True),
        ("x", False),
    ]
    assert found["environment"] == [{"name": "python", "before": "3.11", "after": "3.13"}]
    rows = [line.split() for line in run_labdeck("diff", old, new).stdout.splitlines()]
    assert rows[1][-3:] == ["(files", "have", "changed)"]
    assert ["b", "fail", "pass"] in rows
    assert ["c", "-", "pass"] in rows
    assert ["(whole", "run)", "4.0s", "6.0s", "+2.0s"] in rows
    assert ["Options:", "same"] in rows
