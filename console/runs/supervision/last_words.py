"""Why a supervisor gave up, said where a full disk cannot prevent it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from console.base.errors import LabError, as_lab_error, is_disk_full
from console.base.files import PRIVATE, disk_of
from console.base.log import logged_fault
from console.base.redaction import SECRETS
from console.runs.summary import LAST_WORDS_NAME

_ROOM_BYTES = 2048


@contextmanager
def last_words(private: Path) -> Iterator[None]:
    """The file is written blank beforehand, so that the words need no new room."""
    path, descriptor = private / LAST_WORDS_NAME, None
    with ExitStack() as held:
        with suppress(OSError):
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, PRIVATE)
            held.callback(os.close, descriptor)
            os.write(descriptor, b" " * _ROOM_BYTES)
        try:
            yield
        except Exception as error:
            if descriptor is not None:
                words = SECRETS.text(f"its supervisor gave up: {_cause(error)}")
                with suppress(OSError):
                    os.pwrite(descriptor, words.encode(errors="replace")[:_ROOM_BYTES], 0)
            raise
    path.unlink(missing_ok=True)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and is_disk_full(error) and error.filename:
        return f"the disk at {disk_of(Path(error.filename))} had no room left ({error.strerror})"
    if isinstance(error, LabError | OSError):
        return str(as_lab_error(error))
    return logged_fault(error)
