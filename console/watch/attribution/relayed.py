"""Which client is behind a relay's connection, so that its session is traced to that client."""

from pathlib import Path
from typing import NamedTuple

from console.base.files import private_folder
from console.lab.pool import Pool


class Hop(NamedTuple):
    client_port: int
    relay_port: int


def note(pool: Pool, onward_port: int, hop: Hop) -> Path:
    """A link, which is made in one step. The relay removes it with the connection."""
    path = private_folder(pool.state_folder / "relayed") / str(onward_port)
    path.unlink(missing_ok=True)
    path.symlink_to(f"{hop.client_port}-{hop.relay_port}")
    return path


def hops(pool: Pool) -> dict[int, Hop]:
    """By the port that the server sees. Those that a killed relay left match no socket."""
    found = {}
    for path in (pool.state_folder / "relayed").glob("*"):
        try:
            found[int(path.name)] = Hop(*map(int, path.readlink().name.split("-")))
        except (OSError, ValueError, TypeError):
            continue
    return found
