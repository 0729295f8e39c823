"""The failures that a person is told about. Each kind is one exit code."""

import errno


class LabError(Exception):
    """The work failed. The message says what and why, and needs no traceback."""

    exit_code = 1


class BadInput(LabError):
    """An argument or file is wrong."""

    exit_code = 2


class Unknown(LabError):
    """Something could not be observed, so there is no answer."""

    exit_code = 3


class Refused(LabError):
    """The lab's state forbids it: held, not idle, quarantined or read-only."""

    exit_code = 4


class Interrupted(LabError):
    """Ctrl-C reached the process that did the work."""

    exit_code = 130


_KINDS: tuple[type[LabError], ...] = (LabError, BadInput, Unknown, Refused, Interrupted)
ERROR_OF_EXIT_CODE = {kind.exit_code: kind for kind in _KINDS}


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def as_lab_error(error: LabError | OSError) -> LabError:
    """Word an operating system's error like labdeck's own."""
    if isinstance(error, LabError):
        return error
    cause = error.strerror or str(error) or type(error).__name__
    about_path = (FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError)
    kind = BadInput if isinstance(error, (*about_path, PermissionError)) else LabError
    return kind(f"{error.filename}: {cause}" if error.filename else cause)
