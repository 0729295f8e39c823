"""What a URL leaves out, from the places where the servers' own clients look."""

import getpass
import os
import re
from pathlib import Path

from msgspec.structs import replace

from console.base.documents import read_text
from console.base.errors import BadInput
from console.databases.option_files import read_options
from console.databases.urls import ServerUrl, Tls, parse_port, parse_tls

MYSQL_OPTION_FILES = ("/etc/my.cnf", "/etc/mysql/my.cnf", "~/.my.cnf")
POSTGRES_SOCKET_FOLDERS = ("/var/run/postgresql", "/tmp")
_CLIENT_GROUPS = ("client", "client-server", "client-mariadb", "mysql", "mariadb-client")
_PGPASS_LINE = re.compile(r"((?:\\.|[^\\:])*):" * 4 + r"((?:\\.|[^\\:])*\\?).*")


def from_mysql_client(url: ServerUrl) -> ServerUrl:
    options: dict[str, str] = {}
    for path in MYSQL_OPTION_FILES:
        for name, value in read_options(Path(path).expanduser(), _CLIENT_GROUPS):
            switch = re.fullmatch(r"(?:loose-)?(skip-|disable-)?(?:enable-)?(.*)", name)
            assert switch
            options[switch[2]] = "0" if switch[1] else value
    user = url.user or options.get("user") or getpass.getuser()
    # A password that the file pairs with another account is not sent for this one.
    stored = options.get("password") if options.get("user", user) == user else None
    return replace(
        url if url.via else _placed_as_mysql(url, options),
        user=user,
        password=(stored or os.environ.get("MYSQL_PWD")) if url.password is None else url.password,
        tls=url.tls or _mysql_tls(url, options),
        ca=url.ca or options.get("ssl-ca"),
    )


def _placed_as_mysql(url: ServerUrl, options: dict[str, str]) -> ServerUrl:
    port = options.get("port") or os.environ.get("MYSQL_TCP_PORT")
    if port and not url.names_port:
        url = replace(url, port=parse_port(port, "the MySQL client's port setting"))
    if url.names_host:
        return url
    host = options.get("host") or os.environ.get("MYSQL_HOST") or "localhost"
    socket = options.get("socket") or os.environ.get("MYSQL_UNIX_PORT")
    return replace(url, host=host, socket=None if host != "localhost" or url.names_port else socket)


def _mysql_tls(url: ServerUrl, options: dict[str, str]) -> Tls | None:
    if options.get("ssl-verify-server-cert", "0").lower() not in ("0", "off", "false"):
        return "verify"
    if mode := options.get("ssl-mode"):
        return parse_tls(mode, "ssl-mode in the MySQL option file")
    return "verify_ca" if "ssl-ca" in options and not url.ca else None


def from_libpq(url: ServerUrl) -> ServerUrl:
    mode = os.environ.get("PGSSLMODE")
    url = replace(
        url if url.via else _placed_as_libpq(url),
        user=url.user or os.environ.get("PGUSER") or getpass.getuser(),
        database=url.database or os.environ.get("PGDATABASE"),
        tls=url.tls or (parse_tls(mode, "PGSSLMODE") if mode else None),
        ca=url.ca or os.environ.get("PGSSLROOTCERT"),
    )
    own_ca = Path.home() / ".postgresql/root.crt"
    if url.tls in ("verify_ca", "verify") and not url.ca and own_ca.is_file():
        url = replace(url, ca=str(own_ca))
    if url.password is None:
        return replace(url, password=os.environ.get("PGPASSWORD") or _from_pgpass(url))
    return url


def _placed_as_libpq(url: ServerUrl) -> ServerUrl:
    if os.environ.get("PGSERVICE") and not (url.names_host and url.names_port):
        raise BadInput("labdeck does not read PGSERVICE; put the host and the port in the URL")
    if (port := os.environ.get("PGPORT")) and not url.names_port:
        url = replace(url, port=parse_port(port, "PGPORT"))
    if url.names_host:
        return url
    place = os.environ.get("PGHOSTADDR") or os.environ.get("PGHOST")
    if place and "," in place:
        raise BadInput("PGHOST names several servers; put one of them in the URL")
    if not place:
        folder = next(filter(os.path.isdir, POSTGRES_SOCKET_FOLDERS), "")
        place = folder if Path(folder, f".s.PGSQL.{url.port}").exists() else url.host
    return replace(url, socket=place) if place.startswith("/") else replace(url, host=place)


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
