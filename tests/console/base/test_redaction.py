import html
import shlex
from base64 import b64encode, urlsafe_b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.base.redaction import CONTEXT_BYTES, MARK, SECRETS, Redactor
from console.runs.live_log import LiveLog


def redactor(*secrets):
    made = Redactor()
    made.add(*secrets)
    return made


STRONG, LONG = "ab7ab7c+/?ab", "0f3a9c" * 3 + "d41d8cd98f00b204e9800998ecf842"


@given(
    st.lists(st.sampled_from([b"ab7", b"ab7c+/?", b"ab", b"\xff", STRONG.encode(), LONG.encode()])),
    st.integers(0, 60),
    st.data(),
)
def test_a_stream_is_redacted_like_the_whole_wherever_it_is_cut(pieces, shift, data):
    middle, secrets = b"".join(pieces), redactor(STRONG, LONG)
    before, after = b"." * (2 * CONTEXT_BYTES + shift), b"." * CONTEXT_BYTES
    whole = before + middle + after
    places = st.integers(len(before), len(before + middle))
    cuts = sorted(data.draw(st.lists(places | places.map(lambda it: it + CONTEXT_BYTES))))
    chunks = [whole[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    redacted = b"".join(secrets.stream(chunks))
    assert redacted == secrets.data(whole)
    assert STRONG.encode() not in redacted
    assert LONG.encode() not in redacted
    holds_one = STRONG.encode() in whole or LONG.encode() in whole
    assert secrets.found_in(chunks) == holds_one == (redacted != whole)


def folded(data, width=20):
    return b"\r\n  ".join(data[start : start + width] for start in range(0, len(data), width))


ENCODINGS = {
    "base64": b64encode,
    "base64, one byte in": lambda raw: b64encode(b"u" + raw + b"!"),
    "a Basic header": lambda raw: b64encode(b"user:" + raw),
    "base64 for URLs": lambda raw: urlsafe_b64encode(b"us:" + raw),
    "wrapped": folded,
    "wrapped base64": lambda raw: folded(b64encode(b"user:" + raw)),
    "hex": lambda raw: raw.hex().encode(),
    "spaced hex": lambda raw: folded(raw.hex(" ").upper().encode()),
    "HTML": lambda raw: html.escape(raw.decode()).encode(),
    "a shell word": lambda raw: shlex.quote(raw.decode()).encode(),
    **{
        name: lambda raw, name=name: raw.decode().encode(name)
        for name in ("utf-16", "utf-16-be", "utf-32", "utf-32-be")
    },
}


@pytest.mark.parametrize("secret", [LONG, "it's <Ж>~~~??? & 9"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_secret_is_found_and_redacted_in_its_common_encodings(secret, encoding):
    secrets, written = redactor(secret), ENCODINGS[encoding](secret.encode())
    for shift in range(40):
        data = b"x" * shift + b"<" + written + b">"
        assert secrets.found_in([data])
        assert len(secrets.data(data).replace(MARK.encode(), b"")) <= shift + 12


@pytest.mark.parametrize("weak", ["test", "postgres", "123456", ".", "test123", "dev_user"])
def test_a_weak_secret_goes_where_a_password_stands_and_nowhere_gives_itself_away(weak):
    secrets = redactor(weak)
    ordinary = f"smoke_{weak}: 12 {weak}s passed in /la{weak}/x; PASS: {weak}ing"
    assert secrets.text(ordinary) == ordinary
    assert not secrets.found_in([f"password={weak}".encode()])
    for place in ("DB_PASSWORD={}", '"password": "{}"', "mysql -p{} db", "x://u:{}@h", "PWD={};"):
        assert secrets.data(place.format(weak).encode()) == place.format(MARK).encode()
    login = b64encode(f"u:{weak}".encode()).decode()
    assert secrets.text(f"Authorization: Basic {login}") == f"Authorization: Basic {MARK}"


def test_a_guessable_secret_goes_as_a_whole_word_unless_it_is_one_of_labdecks_own_names():
    secrets = redactor("test", "hunter2", "nightly-checks-2026", LONG)
    said = f"mvn test hunter2 nightly-checks-2026 {LONG}"
    assert secrets.text(said) == f"mvn test {MARK} {MARK} {MARK}"
    secrets.spare(["hunter2-a", "/out/nightly-checks-2026", LONG])
    assert secrets.text(said) == f"mvn test hunter2 nightly-checks-2026 {MARK}"


@pytest.mark.parametrize("width", [3, 31])
def test_the_live_log_redacts_a_secret_whose_lines_come_apart(tmp_path, width):
    SECRETS.add(LONG)
    log, raw = LiveLog(tmp_path / "live"), tmp_path / "raw"
    log.follow("job", raw)
    for line in (f"said {LONG[:width]}", f"{LONG[width:]} and more"):
        with raw.open("a") as stream:
            print(line, file=stream)
        log.catch_up()
    assert f"{MARK} and more" in (shown := log.path.read_text())
    assert not any(LONG[start : start + 6] in shown for start in range(len(LONG) - 5))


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


def test_a_secret_stays_known_to_other_threads_while_names_are_spared(monkeypatch):
    secrets, seen, learn = redactor(STRONG, LONG), [], Redactor._learn

    def look_then_learn(learner, secret):
        seen.append(secrets.text(LONG))
        learn(learner, secret)

    monkeypatch.setattr(Redactor, "_learn", look_then_learn)
    secrets.spare(["a-case"])
    assert seen == [MARK, MARK]
