"""`python -m console.system.conda PREFIX SPEC...` installs from conda-forge, printing its progress.

It is a process of its own so that it can be cancelled, and so that the solver's memory is returned.
"""

import asyncio
import os
import ssl
import sys
import time
from contextlib import suppress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12
from rattler import Client, Config, Gateway, InstallerReporter, VirtualPackage, install, solve

from console.base.files import PUBLIC, replace


class _Downloads(InstallerReporter):
    """Prints `bytes done, bytes in all`, a few times a second."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._received: list[int] = []
        self._printed_at = 0.0

    def on_download_start(self, cache_entry: int) -> int:
        self._received.append(0)
        return len(self._received) - 1

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._received[download_idx] = progress
        if time.monotonic() - self._printed_at > 0.25:
            self._printed_at = time.monotonic()
            print(min(sum(self._received), self._total), self._total, flush=True)


async def _install(prefix: Path, specs: list[str]) -> None:
    downloads = prefix.parent / "downloads"
    # The system's certificates, so that a company's proxy or mirror is trusted.
    client = Client.from_config(Config.from_toml('tls-root-certs = "system"'))
    records = await solve(
        ["conda-forge"],
        specs,
        gateway=Gateway(cache_dir=downloads / "index", client=client),
        virtual_packages=VirtualPackage.detect(),
    )
    total = sum(record.size or 0 for record in records)
    reporter = _Downloads(total)  # type: ignore[abstract] # Its other hooks do nothing by default.
    await install(records, prefix, cache_dir=downloads, client=client, reporter=reporter)
    for keystore in prefix.glob("lib/jvm/lib/security/cacerts"):
        trust_like_the_system(keystore)


def trust_like_the_system(keystore: Path) -> None:
    """Give a JDK the system's authorities, as distributions do, so Maven works behind a proxy."""
    authorities = ssl.create_default_context().get_ca_certs(binary_form=True)
    entries = []
    for number, authority in enumerate(authorities):
        with suppress(ValueError):  # cryptography is stricter than OpenSSL about some old ones.
            certificate = x509.load_der_x509_certificate(authority)
            entries.append(pkcs12.PKCS12Certificate(certificate, f"system-{number}".encode()))
    if entries:
        replace(keystore, pkcs12.serialize_java_truststore(entries, NoEncryption()), PUBLIC)


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(_install(Path(sys.argv[1]), sys.argv[2:]))
    except Exception as error:  # rattler's errors share no base class.
        print(error, flush=True)
        status = 1
    os._exit(status)  # rattler's threads can crash an interpreter that is shutting down.
