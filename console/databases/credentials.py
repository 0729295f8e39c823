"""From a URL to an address: its defaults, and the TLS without which it gets no password."""

import getpass
import ssl
from pathlib import Path

from msgspec.structs import replace

from console.base.errors import BadInput
from console.base.redaction import SECRETS
from console.databases import trust
from console.databases.client_settings import from_libpq, from_mysql_client
from console.databases.urls import ServerUrl, parse_url
from probes.records import Address
from probes.tls import tls_context


def completed(url: ServerUrl, ssh: str | None = None) -> ServerUrl:
    """The URL with its place, user and TLS mode filled in, and its password where one is found."""
    url, has_own_tls = replace(url, via=ssh), url.tls is not None
    url = from_libpq(url) if url.postgres else from_mysql_client(url)
    SECRETS.add(url.password)
    if url.ca == "system" or (url.tls == "verify_ca" and not url.ca):
        # Public authorities sign for anyone, so with them only the name proves something.
        url = replace(url, ca=None, tls="off" if url.tls == "off" else "verify")
    elif url.ca and url.ca.startswith("~/"):
        url = replace(url, ca=str(Path(url.ca).expanduser()))
    tls = url.tls or ("verify" if url.ca else "preferred")
    if url.ca and tls in ("preferred", "required"):
        tls = "verify_ca"  # As both clients do: a CA that is named is used.
    is_safe = has_own_tls or url.is_nearby or not url.password or tls in ("verify", "verify_ca")
    return replace(url, tls="off" if url.socket else tls, needs_trust=not is_safe)


def configured(text: str, password: str | None, folder: Path, ssh: str | None = None) -> ServerUrl:
    """A config's `url` and `password`, completed. A relative `ca` starts at its folder."""
    url = parse_url(text)
    if password is not None:
        if url.password is not None:
            raise BadInput("it has a password both in its url and beside it")
        url = replace(url, password=password)
    if url.ca and not url.ca.startswith("~") and url.ca != "system":
        url = replace(url, ca=str(folder / url.ca))
    return completed(url, ssh)


def check_authorities(url: ServerUrl) -> None:
    """A driver would report a missing CA file as a missing socket, so as a server that is down."""
    try:
        if url.ca:
            tls_context(address_of(url))
    except OSError as error:
        cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise BadInput(f"the CA file {url.ca}: {cause}") from error


def address_of(url: ServerUrl) -> Address:
    socket = url.socket
    if socket and url.postgres and "/.s.PGSQL." not in socket:
        socket = f"{socket.rstrip('/')}/.s.PGSQL.{url.port}"
    address = Address(
        host=url.host,
        port=url.port,
        user=url.user or getpass.getuser(),
        password=url.password or "",
        database=url.database,
        unix_socket=socket,
        tls=url.tls or "verify",
        tls_ca=url.ca,
    )
    if not url.needs_trust:
        return address
    accepted = trust.accepted(url)
    if accepted == trust.NO_TLS and url.tls != "required":
        return replace(address, tls="off")
    pin = None if accepted == trust.NO_TLS else accepted
    address = replace(address, trust_command=trust.trust_command(url))
    return replace(address, tls="required" if pin else "verify", tls_pin=pin)
