import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.base.errors import BadInput
from console.base.text import format_duration, parse_duration, safe_text


@given(st.text(st.characters(exclude_categories=())))
def test_safe_text_has_no_control_character_and_always_encodes(text):
    shown = safe_text(text).encode().decode()
    assert not {unicodedata.category(it) for it in shown} & {"Cc", "Zl", "Zp"}


def test_safe_text_spells_out_escapes_and_leaves_brackets_and_chinese():
    assert safe_text("[/srv/说明]\x1b[2J\u202e\n") == r"[/srv/说明]\x1b[2J\u202e "


@pytest.mark.parametrize(("typed", "seconds"), [("90", 90), ("1h 30m", 5400), ("1.5S", 1.5)])
def test_durations_as_people_type_them(typed, seconds):
    assert parse_duration(typed) == seconds


@pytest.mark.parametrize("typed", ["", "h", "-1s", "2 weeks", "1h30", "nan", "9999d"])
def test_an_unclear_duration_is_refused(typed):
    with pytest.raises(BadInput):
        parse_duration(typed)


@given(st.integers(0, 3599))
def test_a_shown_duration_can_be_typed_back(seconds):
    assert parse_duration(format_duration(seconds)) == seconds
