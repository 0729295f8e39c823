import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.base.redaction import MARK, Redactor


def redactor(*secrets):
    made = Redactor()
    made.add(*secrets)
    return made


@given(st.lists(st.sampled_from([b"abab", b"ab", b"c", b"a", b"\xff", b"ababc"])), st.data())
def test_a_stream_is_redacted_like_the_whole_wherever_it_is_cut(pieces, data):
    whole, secrets = b"".join(pieces), redactor("ababc")
    cuts = sorted(data.draw(st.lists(st.integers(0, len(whole)))))
    chunks = [whole[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert b"".join(secrets.stream(chunks)) == whole.replace(b"ababc", MARK.encode())
    assert secrets.found_in(chunks) == (b"ababc" in whole)


@pytest.mark.parametrize("spelling", ['lab%7 "é"', "lab%257%20%22%C3%A9%22", 'lab%7 \\"\\u00e9\\"'])
def test_a_secret_is_found_as_urls_and_json_spell_it(spelling):
    assert redactor('lab%7 "é"').text(f"<{spelling}>") == f"<{MARK}>"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("CREATE USER u IDENTIFIED BY 'it''s' ;", f"CREATE USER u IDENTIFIED BY {MARK} ;"),
        ("ALTER USER u IDENTIFIED WITH p BY 'cut", f"ALTER USER u IDENTIFIED WITH p BY {MARK}"),
        ("CHANGE MASTER TO MASTER_PASSWORD='x'", f"CHANGE MASTER TO MASTER_PASSWORD={MARK}"),
        ("no route to mysql://u:p@ss@db:3306/x", f"no route to mysql://u:{MARK}@db:3306/x"),
        ("SELECT password FROM t WHERE u = 'a'", "SELECT password FROM t WHERE u = 'a'"),
        ("http://127.0.0.1:8080/a@b", "http://127.0.0.1:8080/a@b"),
    ],
)
def test_passwords_nobody_announced_are_known_by_their_place(text, expected):
    assert redactor().text(text) == expected


def test_a_secret_in_utf_16_is_found_and_redacted():
    redactor, data = Redactor(), "before s3cr3t-value after".encode("utf-16-le")
    redactor.add("s3cr3t-value")
    assert redactor.found_in([data])
    assert "s3cr3t-value".encode("utf-16-le") not in redactor.data(data)
