from operator import itemgetter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from screens.lines import plain
from screens.panes.pane import stack
from screens.panes.table import REFRESHES_TO_SHRINK, Column, Table, number


def table_of(rows, name=itemgetter(1)):
    columns = [
        number("Id", itemgetter(0)),
        Column("Name", name),
        number("Time", itemgetter(2)),
        Column("Extra", lambda _: "x" * 20, spare=1),
        Column("End", lambda _: "|"),
    ]
    table = Table("Rows", columns, itemgetter(0))
    table.show(rows)
    return table


def numbered(ids):
    return [(each, f"row{each}", each) for each in ids]


def drawn(table, width=80, height=6):
    return [plain(each) for each in table.draw(width, height, focused=True)]


def test_only_rows_on_screen_are_formatted():
    formatted = []
    table = table_of(numbered(range(5000)), name=lambda row: formatted.append(row[0]) or row[1])
    table.move(2500)
    drawn(table)
    assert formatted == [2496, 2497, 2498, 2499, 2500]


@given(st.lists(st.tuples(st.permutations(range(30)), st.integers(1, 30), st.integers(-9, 9))))
def test_the_selection_stays_on_its_item_and_in_sight(refreshes):
    table = table_of(numbered(range(30)))
    for order, count, step in refreshes:
        table.move(step)
        chosen = table.selected
        table.show(numbered(order[:count]))
        drawn(table)
        assert table.selected in table.visible
        assert table.selected == chosen or chosen not in table.rows


def test_the_selected_item_keeps_its_line_when_rows_arrive_above_it():
    table = table_of(numbered(range(50)))
    table.move(20)
    before = drawn(table)
    table.show(numbered([*range(60, 70), *range(50)]))
    assert drawn(table) == before


def test_wide_characters_keep_the_columns_straight():
    lines = drawn(
        table_of([(1, "ascii", 1), (2, "中文名字", 2), (3, "e\u0301" * 3, 3), (4, "界" * 99, 4)])
    )
    assert len({cell_len(each.partition("|")[0]) for each in lines[1:]}) == 1


def test_a_narrow_screen_drops_spare_columns_first():
    table = table_of(numbered(range(3)))
    assert "EXTRA" in drawn(table, 80)[0]
    assert drawn(table, 30)[0].split() == ["ID", "NAME", "TIME", "END"]


def test_a_column_shrinks_again_some_time_after_its_widest_row_has_gone():
    table = table_of([(1, "a rather long name", 1)])
    wide = drawn(table)[0]
    headings = []
    for _ in range(REFRESHES_TO_SHRINK):
        table.show(numbered([1]))
        headings.append(drawn(table)[0])
    assert headings[0] == wide and headings[-1].index("TIME") < wide.index("TIME")


def test_sorting_goes_through_the_columns_and_back():
    table = table_of([(2, "a", None), (10, "c", 5), (1, "b", 7)])
    drawn(table)
    orders = []
    for _ in range(6):
        table.sort_by_next()
        orders.append([row[0] for row in table.rows])
    assert orders[:3] == [[10, 2, 1], [2, 1, 10], [1, 10, 2]]
    assert orders[-1] == [2, 10, 1]
    table.reverse()
    assert [row[0] for row in table.rows] == [1, 10, 2]


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("ALPHA", [1, 3]),
        ("alpha !beta", [1]),
        ("name:2", [3]),
        ("time>1m", [2]),
        ("time<60", [1]),
        ("[a(", []),
        ("time>soon", []),
        ("!", [1, 2, 3]),
    ],
)
def test_filters(query, ids):
    table = table_of([(1, "alpha", 5), (2, "beta", 90), (3, "alpha beta 2", None)])
    table.filter(query)
    assert [row[0] for row in table.rows] == ids
    assert f"/{query}" in plain(stack([table], table, 80, 9)[0])


@given(st.integers(1, 60), st.integers(1, 30), st.lists(st.integers(0, 40), min_size=1, max_size=5))
def test_panes_fill_any_screen_and_the_focused_one_is_always_on_it(width, height, counts):
    tables = [table_of(numbered(range(count))) for count in counts]
    assert len(stack(tables, tables[-1], width, height)) == height
    assert bool(tables[-1].visible) == bool(counts[-1])
