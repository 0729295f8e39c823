from hypothesis import given
from hypothesis import strategies as st

from console.base.text import format_bytes, without_colours
from screens.colours import coloured
from screens.lines import fit_line, plain
from screens.panes.graphs import Graph, Graphs
from screens.panes.text import Lines
from screens.terminal.theme import style_of


def drawn(pane, height=3):
    return [plain(each).strip() for each in pane.draw(30, height, focused=True)]


def test_a_search_keeps_the_context_and_steps_through_its_matches():
    log = Lines("Log")
    log.append("".join(str(n) + " \x1b[31mBoom" * (n in (10, 30)) + "\n" for n in range(50)))
    drawn(log)
    log.filter("boom")
    assert (drawn(log), log.status()) == (["9", "10 Boom", "11"], "match 1 of 2")
    assert ("Boom", "bold warning selected") in log.draw(30, 3, focused=True)[1]
    log.find(1)
    assert drawn(log) == ["29", "30 Boom", "31"]
    log.find(1)
    assert log.status() == "match 1 of 2"
    log.filter("boom !9")
    assert "9" not in log.selected_text()


def test_colours_become_tones_and_other_sequences_stay_text():
    spans = coloured("\x1b[1;31mno\x1b[0m \x1b[38;2;31;1;1mrgb\x1b[m\x1b[K\x1b[2J")
    assert spans[:3] == (("no", "bold bad"), (" ", ""), ("rgb", ""))
    assert plain(fit_line(spans, 13)) == r"no rgb\x1b[2J"


@given(st.lists(st.sampled_from(["\x1b[", "m", ";", ":", "38", "5", "2", "1", "97", "x"])))
def test_any_codes_keep_the_text_and_give_tones_that_exist(pieces):
    spans = coloured(text := "".join(pieces))
    assert plain(spans) == without_colours(text)
    assert all(style_of("dark", tone) for _, tone in spans)


def test_a_graph_has_its_scale_and_its_span():
    graphs = Graphs("Heap", rows=3)
    graphs.graphs = [Graph("Used", "", [1 << 20, 32 << 20], 64 << 20, scale=format_bytes)]
    graphs.moments = [100, 190]
    assert drawn(graphs, 4)[1:] == ["64 MiB┐", "│ ▄", "0┘▁█"]
    assert graphs.status() == "last 1m30s"


def test_a_small_count_is_drawn_to_the_scale_that_is_written():
    graphs = Graphs("Load", rows=3)
    graphs.graphs = [Graph("transactions", "", [1, 2], scale="{:.0f}".format)]
    assert drawn(graphs, 4)[1:] == ["3┐", "│ █", "0┘██"]
