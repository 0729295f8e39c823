"""Accepting a distant server, so that it may be sent a password."""

import re

from console.base.errors import BadInput, Refused
from console.databases import trust
from console.databases.credentials import completed
from console.databases.observer import fingerprint_of
from console.databases.urls import parse_url
from console.lab.actions.registry import action
from console.lab.context import Lab


@action
async def accept_server(
    lab: Lab, *, url: str, ssh: str | None = None, fingerprint: str | None = None
) -> str:
    """With no `fingerprint`, whatever it shows now, unless it showed another before."""
    server = completed(parse_url(url), ssh)
    wanted = fingerprint and re.sub(r"^sha256( fingerprint)?[:=]|:", "", fingerprint.lower())
    if wanted and not re.fullmatch(rf"[0-9a-f]{{64}}|{trust.NO_TLS}", wanted):
        raise BadInput(f"--fingerprint is a certificate's SHA-256 in hex, or {trust.NO_TLS}")
    if server.is_nearby:
        return f"{server.name} is not distant, and needs no accepting."
    shown, before = await fingerprint_of(server), trust.accepted(server)
    if wanted and wanted != shown:
        raise Refused(f"{server.name} {trust.described(shown)}, which is not what you gave")
    if before not in (None, shown) and not wanted:
        raise Refused(
            f"{server.name} has changed: it now {trust.described(shown)}. "
            f"Someone may be posing as it. If its keeper confirms this, add --fingerprint {shown}"
        )
    trust.accept(server, shown)
    return f"Accepted {server.name}, which {trust.described(shown)}."


@action
async def forget_server(lab: Lab, *, url: str, ssh: str | None = None) -> str:
    server = completed(parse_url(url), ssh)
    return f"Forgot {server.name}." if trust.forget(server) else f"{server.name} was not accepted."
