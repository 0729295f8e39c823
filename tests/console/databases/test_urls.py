from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from console.base.errors import BadInput
from console.base.redaction import Redactor
from console.databases import urls
from console.databases.urls import ServerUrl, parse_url


@pytest.fixture(autouse=True, scope="module")
def own_secrets():
    """Generated one-letter passwords must not be redacted from later tests' text."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(urls, "SECRETS", Redactor())
        yield


def placed(text):
    return replace(parse_url(text), names_host=True, names_port=True)


def mysql(host="db", port=3306, **fields):
    return ServerUrl(False, host, port, **fields)


def postgres(host="db", port=5432, **fields):
    return ServerUrl(True, host, port, **fields)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mysql://db", mysql()),
        (" MariaDB://ann@db:3307/shop\n", mysql(port=3307, user="ann", database="shop")),
        ("mysql://ann:@db/", mysql(user="ann", password="")),
        ("mysql://ann@corp:pw@db", mysql(user="ann@corp", password="pw")),
        ("mysql://ann@[::1]:3307", mysql("::1", 3307, user="ann")),
        ("mysql://db?ssl-mode=VERIFY_CA&ssl-ca=/ca.pem", mysql(tls="verify_ca", ca="/ca.pem")),
        (
            "mysql://ann@/?socket=/run/my.sock",
            mysql("localhost", user="ann", socket="/run/my.sock"),
        ),
        ("jdbc:mysql://db:3306/?user=a@b&password=p@w", mysql(user="a@b", password="p@w")),
        ("postgres://ann@db?password=p@w", postgres(user="ann", password="p@w")),
        ("postgresql+asyncpg://db/app?sslmode=verify-full", postgres(database="app", tls="verify")),
        ("postgresql://%2Frun%2Fpg/app", postgres("localhost", socket="/run/pg", database="app")),
        (
            "postgres://?host=/s/.s.PGSQL.6432",
            postgres("localhost", 6432, socket="/s/.s.PGSQL.6432"),
        ),
    ],
)
def test_urls_as_people_write_them(text, expected):
    assert placed(text) == expected


@pytest.mark.parametrize(
    "password", ["lab%7%(x)s", "p@ss/w?rd#1", "a:b", "100%ff", "12/x?y", "密码"]
)
def test_a_password_typed_without_escapes_is_kept(password):
    url = placed(f"mysql://ann:{password}@db/shop?tls=off")
    assert url == mysql(user="ann", password=password, database="shop", tls="off")
    assert password not in repr(url) + urls.SECRETS.text(f"denied with pwd={password}")


@given(*[st.text(min_size=1).filter(str.isprintable)] * 3)
def test_escaped_parts_come_back_as_they_were(user, password, database):
    text = "postgres://{}:{}@db/{}".format(
        *(quote(it, safe="") for it in (user, password, database))
    )
    assert placed(text) == postgres(user=user, password=password, database=database)


@given(st.lists(st.sampled_from([*":/@?&=%[]#. \0é1", "db", "tls", "password", "%2F", "hunter"])))
def test_any_text_parses_or_is_bad_input(pieces):
    try:
        assert 0 < parse_url("mysql://" + "".join(pieces)).port < 65536
    except BadInput as error:
        assert "URL" in str(error)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ann:hunter2@db", "looks like mysql://"),
        ("oracle://ann:hunter2@db", "looks like mysql://"),
        ("mysql://ann:hunter2", "is the @ missing"),
        ("mysql://ann:hunter2@db:65536", "port is not a number"),
        ("mysql://ann:hunter2@[::1", "host cannot be read"),
        ("mysql://ann:hunter2@a..b", "host is no name"),
        ("mysql://ann:hunter2@db?tsl=verify", "option 'tsl'"),
        ("mysql://ann@db?password=a&hunter2", "an unknown option"),
        ("mysql://ann:hunter2@db?tls=yes", "use off, preferred"),
        ("postgres://ann:hunter2@?host=db", "socket is not a path"),
        pytest.param("mysql://ann:hunter2" + "x" * 9000, "limit of 8192", id="long"),
    ],
)
def test_an_error_names_the_cause_and_never_the_password(text, cause):
    with pytest.raises(BadInput, match=cause) as error:
        parse_url(text)
    assert "hunter2" not in str(error.value)
