"""What a URL leaves out, from the places where the servers' own clients look."""

import getpass
import os
import re
import ssl
from pathlib import Path

from msgspec.structs import replace

from console.base.documents import read_text
from console.base.errors import BadInput
from console.base.redaction import SECRETS
from console.databases.option_files import read_options
from console.databases.urls import ServerUrl, parse_tls, parse_url
from probes.records import Address, is_loopback
from probes.tls import tls_context

MYSQL_OPTION_FILES = ("/etc/my.cnf", "/etc/mysql/my.cnf", "~/.my.cnf")
_CLIENT_GROUPS = ("client", "client-mariadb", "mysql", "mariadb-client")
_PGPASS_LINE = re.compile(r"((?:\\.|[^\\:])*):" * 4 + r"((?:\\.|[^\\:])*\\?).*")


def completed(url: ServerUrl) -> ServerUrl:
    """The URL with its user and TLS mode filled in, and its password where one is found."""
    url = _from_libpq(url) if url.postgres else _from_mysql_client(url)
    SECRETS.add(url.password)
    if url.ca == "system" or (url.tls == "verify_ca" and not url.ca):
        # Public authorities sign for anyone, so with them only the name proves something.
        url = replace(url, ca=None, tls="off" if url.tls == "off" else "verify")
    elif url.ca and url.ca.startswith("~/"):
        url = replace(url, ca=str(Path(url.ca).expanduser()))
    nearby = url.socket is not None or is_loopback(url.host)
    tls = url.tls or ("verify" if url.ca else "off" if nearby else "preferred")
    if url.ca and tls in ("preferred", "required"):
        tls = "verify_ca"  # As both clients do: a CA that is named is used.
    return replace(url, tls="off" if url.socket else tls)


def configured(text: str, password: str | None, folder: Path) -> ServerUrl:
    """A config's `url` and `password`, completed. A relative `ca` starts at its folder."""
    url = parse_url(text)
    if password is not None:
        if url.password is not None:
            raise BadInput("it has a password both in its url and beside it")
        url = replace(url, password=password)
    if url.ca and not url.ca.startswith("~") and url.ca != "system":
        url = replace(url, ca=str(folder / url.ca))
    return completed(url)


def check_authorities(url: ServerUrl) -> None:
    """A driver would report a missing CA file as a missing socket, so as a server that is down."""
    try:
        if url.ca:
            tls_context(address_of(url))
    except OSError as error:
        cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise BadInput(f"the CA file {url.ca}: {cause}") from error


def address_of(url: ServerUrl) -> Address:
    """How to log in. `preferred` is `required` here, until the server is known to lack TLS."""
    socket = url.socket
    if socket and url.postgres and "/.s.PGSQL." not in socket:
        socket = f"{socket.rstrip('/')}/.s.PGSQL.{url.port}"
    return Address(
        host=url.host,
        port=url.port,
        user=url.user or getpass.getuser(),
        password=url.password or "",
        database=url.database,
        unix_socket=socket,
        tls="required" if url.tls is None or url.tls == "preferred" else url.tls,
        tls_ca=url.ca,
    )


def _from_mysql_client(url: ServerUrl) -> ServerUrl:
    options: dict[str, str] = {}
    for name in MYSQL_OPTION_FILES:
        options.update(read_options(Path(name).expanduser(), _CLIENT_GROUPS))
    user = url.user or options.get("user") or getpass.getuser()
    # A password that the file pairs with another account is not sent for this one.
    stored = options.get("password") if options.get("user", user) == user else None
    mode = options.get("ssl-mode", "verify_ca" if "ssl-ca" in options and not url.ca else None)
    return replace(
        url,
        user=user,
        password=(stored or os.environ.get("MYSQL_PWD")) if url.password is None else url.password,
        tls=url.tls or (parse_tls(mode, "ssl-mode in the MySQL option file") if mode else None),
        ca=url.ca or options.get("ssl-ca"),
    )


def _from_libpq(url: ServerUrl) -> ServerUrl:
    mode = os.environ.get("PGSSLMODE")
    url = replace(
        url,
        user=url.user or os.environ.get("PGUSER") or getpass.getuser(),
        tls=url.tls or (parse_tls(mode, "PGSSLMODE") if mode else None),
        ca=url.ca or os.environ.get("PGSSLROOTCERT"),
    )
    own_ca = Path.home() / ".postgresql/root.crt"
    if url.tls in ("verify_ca", "verify") and not url.ca and own_ca.is_file():
        url = replace(url, ca=str(own_ca))
    if url.password is None:
        return replace(url, password=os.environ.get("PGPASSWORD") or _from_pgpass(url))
    return url


def _from_pgpass(url: ServerUrl) -> str | None:
    path = Path(os.environ.get("PGPASSFILE") or Path.home() / ".pgpass")
    if not path.is_file():
        return None
    folder = url.socket and url.socket.partition("/.s.PGSQL.")[0]
    wanted: tuple[set[str | None], ...]
    wanted = ({url.host, folder}, {str(url.port)}, {url.database or "postgres"}, {url.user})
    for line in read_text(path).splitlines():
        if line.startswith("#") or not (found := _PGPASS_LINE.fullmatch(line)):
            continue
        *fields, password = (re.sub(r"\\(.)", r"\1", field) for field in found.groups())
        if all(field in ("*", *ours) for field, ours in zip(fields, wanted, strict=True)):
            if path.stat().st_mode & 0o077:
                raise BadInput(f"{path}: others can read it; run chmod 600 on it")
            return password
    return None
