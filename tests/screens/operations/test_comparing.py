"""Comparing runs and pruning, by keys."""

from console.runs.summary import RECORD_NAME, run_folder
from tests.console.runs.housekeeping.test_pruning import run_edit
from tests.support.screens import lab_console


async def test_mark_two_runs_read_the_patch_between_them_and_prune(mariadb_lab):
    lab = mariadb_lab
    first, *_ = run_edit(lab, "echo [one]\nexit 1\n")
    second, *_ = run_edit(lab, "echo [two]\nexit 1\n")
    third, *_ = run_edit(lab, "echo [two]\nexit 0\n")
    async with lab_console(lab, size=(80, 24)) as console:
        await console.press("4")
        await console.sees(first[-4:], "Disk", "free", "bundles", "candidates")
        await console.press("V")
        await console.sees(f"Before {second}", f"After {third}", "-exit 1", "+exit 0")
        assert "[one]" not in console.text()
        await console.press("escape", "M", "G", "M")
        await console.sees(f"{first[-4:]} *", f"{third[-4:]} *", "Two runs are marked")
        await console.press("V")
        await console.sees(f"Before {first}", "fail pass", "-echo [one]", "+echo [two]")
        await console.press("escape", "M")
        assert f"{first[-4:]} *" not in console.text()
        await console.opens_form("Z")
        await console.press("enter")
        await console.sees("This removes the private files of 3 runs")
        await console.press("enter")
        await console.sees("Removed the private files of 3 runs")
    assert list(run_folder(lab.pool, first).iterdir()) == [
        run_folder(lab.pool, first) / RECORD_NAME
    ]
