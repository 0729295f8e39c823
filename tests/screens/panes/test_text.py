import sys

from hypothesis import given
from hypothesis import strategies as st

from screens.lines import plain
from screens.panes.text import KEPT_LINES, Lines


def drawn(pane, width=20, height=3):
    return [plain(each).strip() for each in pane.draw(width, height, focused=True)]


def test_a_log_follows_until_it_is_scrolled_and_again_from_its_end():
    log = Lines("Log", follow=True)
    log.append("".join(f"{number}\n" for number in range(10)))
    assert drawn(log) == ["7", "8", "9"]
    log.move(-1)
    log.append("10\n")
    assert drawn(log) == ["6", "7", "8"]
    log.move(sys.maxsize)
    log.append("11\n")
    assert drawn(log) == ["9", "10", "11"]


@given(st.lists(st.text("ab\n", max_size=6), max_size=8))
def test_it_does_not_matter_where_the_pieces_were_cut(pieces):
    log = Lines("Log")
    for piece in pieces:
        log.append(piece)
    assert log.selected_text() == "".join(pieces).removesuffix("\n")


def test_scrolling_reaches_every_part_of_a_wrapped_line():
    text = Lines("File")
    text.append(" ".join(f"word{number:012}" for number in range(9)))
    seen = []
    for _ in range(9):
        seen += drawn(text)
        text.move(1)
    assert len(set(seen)) == 9


def test_only_the_newest_lines_are_kept():
    log = Lines("Log", follow=True)
    log.append("".join(f"{number}\n" for number in range(KEPT_LINES + 5)))
    kept = log.selected_text().split()
    assert (len(kept), kept[0]) == (KEPT_LINES, "5")
