import pytest

from console.base.errors import BadInput
from console.base.redaction import Redactor
from console.databases import client_settings, credentials, urls
from console.databases.credentials import address_of, completed
from console.databases.urls import parse_url


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(client_settings, "MYSQL_OPTION_FILES", ("~/.my.cnf",))
    for module in (credentials, urls):
        monkeypatch.setattr(module, "SECRETS", Redactor())
    return tmp_path


def found(text):
    return completed(parse_url(text))


@pytest.mark.parametrize(
    ("line", "password"),
    [
        ("password=lab%7%(x)s", "lab%7%(x)s"),
        ("  password = two words  # the lab's", "two words"),
        ('password="a#b \\"c\\"" # note', 'a#b "c"'),
        ("password='it=is'", "it=is"),
        (r"password=a\\b\sc\d", r"a\b c\d"),
    ],
)
def test_a_password_in_my_cnf_is_read_as_the_client_reads_it(home, line, password):
    text = f"\ufeff# mine\n[mysqld]\nuser=mysql\n[client]\nskip-auto-rehash\nuser=ann\n{line}\n"
    (home / ".my.cnf").write_text(text + "[mysqldump]\npassword=other", newline="\r\n")
    url = found("mysql://db")
    assert (url.user, url.password) == ("ann", password)
    assert password not in credentials.SECRETS.text(f"denied with {password}")


def test_my_cnf_gives_way_to_the_url_and_keeps_another_accounts_password(home):
    (home / ".my.cnf").write_text("[client]\nuser=ann\npassword=stored\n")
    assert found("mysql://ann@db").password == "stored"
    assert found("mysql://ann:typed@db").password == "typed"
    assert found("mysql://bob@db").password is None


def test_my_cnf_may_include_others_but_not_itself(home):
    (home / "more").mkdir()
    (home / "more" / "lab.cnf").write_text("[client]\npassword=included\nssl_mode=VERIFY_IDENTITY")
    (home / ".my.cnf").write_text(f"!includedir {home}/more\n")
    assert (found("mysql://db").password, found("mysql://db").tls) == ("included", "verify")
    (home / ".my.cnf").write_text(f"!include {home}/.my.cnf\n")
    with pytest.raises(BadInput, match="deeper than the limit"):
        found("mysql://db")


def test_the_first_matching_line_of_a_private_pgpass_counts(home):
    path = home / ".pgpass"
    path.write_text("#db:*:*:*:no\nother:*:*:*:no\ndb:5432:app:ann:a\\:b\\\\c\r\n*:*:*:ann:any\n")
    path.chmod(0o600)
    assert found("postgres://ann@db/app").password == "a:b\\c"
    assert found("postgres://ann@db/shop").password == "any"
    assert found("postgres://bob@db/app").password is None
    path.write_text("/run/pg:5432:*:ann:by-socket\n")
    assert found("postgres://ann@/app?host=/run/pg").password == "by-socket"
    path.chmod(0o644)
    with pytest.raises(BadInput, match="chmod 600"):
        found("postgres://ann@/app?host=/run/pg")


def test_libpqs_own_authority_is_the_one_to_verify_with(home):
    (home / ".postgresql").mkdir()
    (own := home / ".postgresql/root.crt").touch()
    url = found("postgres://db?sslmode=verify-ca")
    assert (url.tls, url.ca) == ("verify_ca", str(own))


@pytest.mark.parametrize(
    ("text", "tls"),
    [
        ("mysql://db.example", "preferred"),
        ("postgres://db.example", "preferred"),
        ("mysql://127.0.0.1", "preferred"),
        ("mysql://localhost?tls=required", "required"),
        ("mysql://db.example?ca=/ca.pem", "verify"),
        ("postgres://db.example?sslmode=require&sslrootcert=/ca.pem", "verify_ca"),
        ("postgres://db.example?sslmode=require&sslrootcert=system", "verify"),
        ("mysql://db.example?tls=verify-ca", "verify"),
        ("mysql://?socket=/my.sock&tls=required", "off"),
    ],
)
def test_tls_is_tried_except_on_a_socket(text, tls):
    assert found(text).tls == tls


def test_a_postgres_socket_is_named_by_its_folder_and_port():
    assert (
        address_of(found("postgres://:6432?host=/run/pg/")).unix_socket == "/run/pg/.s.PGSQL.6432"
    )


@pytest.mark.parametrize(
    ("lines", "tls"),
    [
        ("ssl-verify-server-cert", "verify"),
        ("ssl_verify_server_cert = TRUE  # always", "verify"),
        ("loose-ssl-mode=VERIFY_IDENTITY", "verify"),
        ("ssl-verify-server-cert\nskip-ssl-verify-server-cert", "preferred"),
    ],
)
def test_my_cnf_can_ask_to_verify_in_each_clients_words(home, lines, tls):
    (home / ".my.cnf").write_text(f"[client]\n{lines}\n")
    assert found("mysql://db").tls == tls


def test_a_url_with_no_place_goes_where_its_own_client_would(home, monkeypatch):
    monkeypatch.setattr(client_settings, "POSTGRES_SOCKET_FOLDERS", [str(home)])
    (home / ".s.PGSQL.5432").touch()
    assert found("postgres://").socket == str(home)
    for name, value in {"PGHOST": "/run/other", "PGPORT": "6432", "PGDATABASE": "shop"}.items():
        monkeypatch.setenv(name, value)
    assert address_of(found("postgres://")).unix_socket == "/run/other/.s.PGSQL.6432"
    assert (found("postgres://db").place, found("postgres://db").database) == ("db:6432", "shop")
    assert found("postgres://db:5").place == "db:5"
    assert completed(parse_url("postgres://"), "rig").place == "localhost:5432"
    monkeypatch.setenv("PGSERVICE", "prod")
    with pytest.raises(BadInput, match="PGSERVICE"):
        found("postgres://")
    (home / ".my.cnf").write_text("[client]\nsocket=/my.sock\nport=3310\n")
    places = [found(f"mysql://{it}").place for it in ("", "db", ":7")]
    assert places == ["/my.sock", "db:3310", "localhost:7"]
    monkeypatch.setenv("MYSQL_HOST", "far")
    assert found("mysql://").place == "far:3310"
