"""Servers named by URL, as sources of snapshots."""

from msgspec.structs import replace

from console.base.errors import BadInput
from console.config import Server
from console.lab.context import Lab
from console.watch.credentials import completed
from console.watch.sampler import Source
from console.watch.url_observer import UrlObserver
from console.watch.urls import parse_url


def configured_servers(lab: Lab) -> list[Source]:
    """The config's `[[servers]]`."""
    sources = []
    for server in lab.config.servers:
        try:
            sources.append(_source(lab, server))
        except BadInput as error:
            raise BadInput(f"{lab.config_path}: [[servers]] {server.name}: {error}") from error
    return sources


def _source(lab: Lab, server: Server) -> Source:
    url = parse_url(server.url)
    if server.password is not None:
        if url.password is not None:
            raise BadInput("it has a password both in its url and beside it")
        url = replace(url, password=server.password)
    if url.ca and not url.ca.startswith("~") and url.ca != "system":
        url = replace(url, ca=str(lab.config_file.folder / url.ca))
    return UrlObserver(server.name, completed(url), server.ssh).source(lab.config.watch)
