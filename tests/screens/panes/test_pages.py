from console.lab import history
from screens.panes.pages import PAGE_ROWS
from tests.support.screens import Script, console_on, snapshot
from tests.support.waiting import eventually


async def test_history_is_fetched_as_far_as_it_is_scrolled_and_new_events_join_it(own_lab):
    lab = own_lab(slots=0).lab()
    for number in range(2 * PAGE_ROWS + 50):
        history.record(lab, "renewed", f"event {number}")
    async with console_on(Script(snapshot(), lab=lab)) as console:
        await console.press("6")
        await console.sees(f"History {PAGE_ROWS}+ ")
        await console.press("G")
        await console.sees(f"History {2 * PAGE_ROWS}+ ")
        history.record(lab, "renewed", "event 250")
        await console.press("G")
        await console.sees("History 25")
        await console.press("G", "1", "6")
        table = console.controller.tab.view.focus
        await eventually(lambda: len(table.rows) == 251)
        assert [row.detail for row in table.rows] == [f"event {n}" for n in range(250, -1, -1)]
        assert table.selected.detail == "event 0"
