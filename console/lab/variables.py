"""The variables through which labdeck tells a job of a server."""

from urllib.parse import quote

from console.batch.variables import DATABASES, jdbc_url
from probes.records import Address


def server_variables(role: str, server: Address, uuid: str) -> dict[str, str]:
    """`LABDECK_SOURCE_*` or `LABDECK_STATE_*`. The URL holds the login; the JDBC URL does not."""
    login = f"{quote(server.user, safe='')}:{quote(server.password, safe='')}"
    values = {
        "HOST": server.host,
        "PORT": str(server.port),
        "USER": server.user,
        "PASSWORD": server.password,
        "UUID": uuid,
        "DATABASE": DATABASES[role],
        "URL": f"mysql://{login}@{server.host}:{server.port}/{DATABASES[role]}",
        "JDBC_URL": jdbc_url(server, DATABASES[role]),
    }
    return {f"LABDECK_{role.upper()}_{name}": value for name, value in values.items()}
