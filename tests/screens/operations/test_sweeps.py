"""A sweep's matrix, and compare, by keys alone."""

from tests.support.screens import lab_console
from tests.support.sweeps import write_plan


async def test_the_matrix_fills_in_and_a_cell_opens_its_trial(mariadb_lab, tmp_path):
    plan = write_plan(tmp_path, "offset_after", sweep={"faults": ["kill-before", "kill-after"]})
    assert mariadb_lab.cli("run", "faults", "--plan", plan, "--detach").returncode == 0
    async with lab_console(mariadb_lab) as console:
        await console.press("4")
        await console.sees("faults")
        await console.press("enter")
        await console.sees("KILL-BEFORE KILL-AFTER COMMIT", "of 4 trials")
        await console.press("left")  # A trial may have failed before the page opened.
        await console.sees("4 of 4 trials · 2 did not pass", "[✓] ✗ diverged state #1: INSERT sink")
        await console.press("right")
        await console.sees("[✗ diverged] state #1: INSERT", "sink.offset_after has 12 doubled")
        await console.press("enter")
        await console.sees("INSERT INTO sink.offset_after VALUES (1,", "doubled: id=1, 2 times")
        await console.press("escape", "escape", "enter")
        await console.sees("✓ [✗ diverged] state #1: INSERT")
    assert mariadb_lab.cli("logs", "-f", _only_run(mariadb_lab)).returncode == 0


def _only_run(lab):
    (run,) = lab.cli("runs", "--json").json["runs"]
    return run["id"]


async def test_compare_shows_the_rows_that_differ(mariadb_lab):
    for role, note in (("source", "kept"), ("state", "[bold]lost")):
        mariadb_lab.sql("CREATE DATABASE shop", role=role)
        mariadb_lab.sql(f"CREATE TABLE shop.t SELECT 1 AS id, '{note}' AS note", role=role)
    async with lab_console(mariadb_lab) as console:
        await console.sees("a free")
        await console.opens_form("Q")
        await console.type("shop.t")
        await console.press("tab", "tab")
        await console.type("id")
        await console.press("enter")
        await console.sees("1 differing", "id=1; note is '[bold]lost', not 'kept'")
