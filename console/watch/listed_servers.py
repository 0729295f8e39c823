"""Servers named by URL, as sources of snapshots."""

from console.base.errors import BadInput
from console.config import Server
from console.lab.context import Lab
from console.watch.credentials import configured
from console.watch.sampler import Source
from console.watch.url_observer import UrlObserver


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
    url = configured(server.url, server.password, lab.config_file.folder)
    return UrlObserver(server.name, url, server.ssh).source(lab.config.watch)
