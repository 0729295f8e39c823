import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from screens.lines import fit, fit_line, line, plain, wrap
from screens.panes.graphs import sparkline

ANY_TEXT = st.text(st.sampled_from("ab [/]中文é\u0301\t\n\x1b\x9b\u202e\udc80🙂"), max_size=60)


@given(ANY_TEXT, st.integers(0, 40), st.booleans())
def test_a_cell_is_exactly_as_wide_as_asked(text, width, right):
    assert cell_len(fit(text, width, right=right)) == width


@given(st.lists(ANY_TEXT, max_size=4), st.integers(0, 40))
def test_a_line_is_exactly_as_wide_as_asked_and_holds_no_control_character(texts, width):
    shown = plain(fit_line(line(*texts), width))
    assert cell_len(shown) == width
    assert not set(shown) & set("\t\n\x1b\x9b\u202e\udc80")


@given(st.text("ab 中\n", max_size=80), st.integers(4, 30), st.integers(0, 9))
def test_wrapping_loses_nothing_and_never_overflows(text, width, indent):
    lines = [plain(each) for each in wrap(line(text), width, indent)]
    assert max(map(cell_len, lines)) <= width
    assert "".join("".join(lines).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("text", "shown"),
    [("abcdefgh", "abcde…"), ("中文中文", "中文 …"), ("\x1b[2J", "\\x1b[…"), ("a\nb", "a b   ")],
)
def test_cut_text_says_that_it_was_cut(text, shown):
    assert fit(text, 6) == shown


def test_a_graph_tells_a_gap_from_zero():
    assert sparkline([0, None, 4, 8], 5, ceiling=8) == "▁·▄█ "
