"""An action in a forked process that is killed, or finds the disk full, at its Nth write."""

import asyncio
import errno
import itertools
import os
import signal
import sys
import traceback
import warnings

from console.base.errors import is_disk_full

_UNTOUCHED, _MET_A_FULL_DISK, _BROKE = 0, 28, 70


def each_write(mishap, make_coroutine, step=1, counts=None):
    """Try again and again, each time at a later write, and yield after every try that was hit."""
    for number in itertools.count(1, step):
        if not suffers(mishap, number, make_coroutine, counts):
            assert number > 3, "it hardly wrote anything"
            return
        yield number


def suffers(mishap, number, make_coroutine, counts=None):
    """Whether the action got as far as that write. `mishap` is "kill" or "full disk".

    `counts` picks the writes to count, by their audit event and its arguments.
    """
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        os._exit(_attempt(mishap, number, make_coroutine, counts))
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (_UNTOUCHED, _MET_A_FULL_DISK, -signal.SIGKILL), f"it broke at write {number}"
    return code != _UNTOUCHED


def _attempt(mishap, number, make_coroutine, counts):
    writes = []

    def watch(event, arguments):
        if _takes_room(event, arguments) or (mishap == "kill" and _moves(event, arguments)):
            if counts is None or counts(event, arguments):
                writes.append(arguments[0])
            if len(writes) >= number and mishap == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if len(writes) >= number:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(arguments[0]))

    sys.dont_write_bytecode = True
    sys.addaudithook(watch)
    try:
        asyncio.run(make_coroutine())
    except BaseException as error:
        if not is_disk_full(error):
            traceback.print_exc()
            return _BROKE
    return _MET_A_FULL_DISK if len(writes) >= number else _UNTOUCHED


def _takes_room(event, arguments):
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        path = arguments[0]
        return not isinstance(path, int) and not str(path).endswith(("lock", os.devnull))
    return event == "os.mkdir" and not os.access(arguments[0], os.F_OK)


def _moves(event, arguments):
    if event == "os.remove":  # A relative name is one within a tree that is being removed.
        return os.access(arguments[0], os.F_OK) or not str(arguments[0]).startswith("/")
    return event in ("os.rename", "os.link", "os.symlink", "os.rmdir")
