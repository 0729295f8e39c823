"""Drift and checkpoints by keys alone, on real servers."""

from console.lab.leases import actions as leases
from tests.support.screens import lab_console

GRACE = "lab@192.168.100.23:52898"


async def test_save_see_the_drift_reset_and_remove(own_lab):
    lab = own_lab()
    await leases.acquire(lab.lab(), slot="a")
    async with lab_console(lab) as console:
        await console.sees("a leased")
        await console.press("B")
        await console.sees("Slot a has no checkpoint. S saves one.")
        await console.opens_form("S")
        await console.press("enter")
        await console.sees("Slot a is saved as baseline.")
        await leases.release(lab.lab(), slot="a")
        await leases.acquire(lab.lab(GRACE), slot="a")
        await console.sees("a leased …92.168.100.23:52898")
        await console.press("B")
        await console.sees(f"Slot a is {GRACE}'s.")
        await console.press("F")
        await console.sees("was as its baseline when last read", "since is not known")
        await console.press("escape")
        lab.sql("CREATE TABLE `[bold]t` SELECT 1 AS n")
        lab.sql("SET GLOBAL max_connections = 40")
        await leases.release(lab.lab(GRACE), slot="a")
        await console.sees("a free")

        await console.press("enter")
        await console.sees("It differs from its baseline in 2 ways", "max_connections is 40")
        await console.press("F")
        await console.sees(":52898 is 40, was 32", "[bold]t", "baseline saved")
        assert (await console.opens_form("B")).destructive
        await console.press("enter")
        await console.sees("It is as its baseline.", "kept by a reset")
        assert lab.sql("SHOW TABLES") == ()
        await console.opens_form("E")
        await console.sees("all that resets kept (1)")
        await console.press("enter")
        await console.sees("Removed 1 checkpoint of slot a")
