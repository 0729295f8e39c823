"""labdeck's own log, for what nobody expected: private, redacted and capped in size."""

import logging
from contextlib import suppress
from pathlib import Path

from console.base.files import open_private, private_folder
from console.base.redaction import SECRETS

MAX_LOG_BYTES = 1 << 20
MAX_ENTRY_LENGTH = 32_000


def state_folder() -> Path:
    from platformdirs import user_state_path

    return user_state_path("labdeck")


def log_path() -> Path:
    return state_folder() / "labdeck.log"


class _PrivateLog(logging.Handler):
    """Opens the file for each entry, since many processes share it. A full one becomes `.1`."""

    def emit(self, record: logging.LogRecord) -> None:
        entry, path = SECRETS.text(self.format(record))[-MAX_ENTRY_LENGTH:], log_path()
        with suppress(OSError), open_private(private_folder(path.parent) / path.name) as stream:
            stream.write(f"{entry}\n".encode(errors="backslashreplace"))
            if stream.tell() > MAX_LOG_BYTES:
                path.replace(f"{path}.1")


def start_logging() -> None:
    """Libraries' warnings go there too, and so never over the console."""
    logging.basicConfig(format="%(asctime)s %(process)d %(message)s", handlers=[_PrivateLog()])


def logged_fault(error: BaseException, culprit: str = "labdeck") -> str:
    """Log an unexpected error's traceback, and give the sentence that points to it."""
    logging.error("a fault in %s", culprit, exc_info=error)
    cause = SECRETS.text(f"{type(error).__name__}: {error}")
    return f"a fault in {culprit}: {cause} (the trace is in {log_path()})"
