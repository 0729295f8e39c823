"""labdeck's own log, for what nobody expected: private, redacted and capped in size."""

import logging
from contextlib import suppress
from pathlib import Path

from console.base.files import append, private_folder
from console.base.redaction import SECRETS

MAX_LOG_BYTES = 1 << 20
MAX_ENTRY_LENGTH = 32_000


def state_folder() -> Path:
    from platformdirs import user_state_path

    return user_state_path("labdeck")


def log_path() -> Path:
    return state_folder() / "labdeck.log"


class _PrivateLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        entry, path = SECRETS.text(self.format(record))[-MAX_ENTRY_LENGTH:], log_path()
        with suppress(OSError):
            private_folder(path.parent)
            append(path, f"{entry}\n".encode(errors="backslashreplace"), most_bytes=MAX_LOG_BYTES)


def start_logging() -> None:
    """Libraries' warnings go there too, and so never over the console."""
    logging.basicConfig(format="%(asctime)s %(process)d %(message)s", handlers=[_PrivateLog()])


def logged_fault(error: BaseException, culprit: str = "labdeck") -> str:
    """Log an unexpected error's traceback, and give the sentence that points to it."""
    logging.error("a fault in %s", culprit, exc_info=error)
    cause = SECRETS.text(f"{type(error).__name__}: {error}")
    return f"a fault in {culprit}: {cause} (the trace is in {log_path()})"
