"""A file system of the round's own under its lab, which can really be full. It needs root."""

import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

_ROOMY = "size=6g"
_FULL_SECONDS = 2
_INSIDE = "FAULT_ROUND_HAS_OWN_MOUNTS"


def enter_a_mount_namespace():
    """Starts this program again, where nobody else sees what it mounts."""
    if _INSIDE not in os.environ:
        os.execvpe("unshare", ["unshare", "--mount", *sys.orig_argv], os.environ | {_INSIDE: "1"})


@contextmanager
def mounted(lab):
    """Whoever fills it may be killed, so room is made from here. Its files are left in `lab`."""
    lab.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"{_ROOMY},mode=700", "round", lab], check=True)
    over = threading.Event()

    def make_room():
        while not over.wait(0.2):
            if _squeezed(lab).exists():
                time.sleep(_FULL_SECONDS)
                _squeezed(lab).unlink()
                _resize(lab, _ROOMY)
                (lab / "ballast").unlink(missing_ok=True)

    keeper = threading.Thread(target=make_room)
    keeper.start()
    try:
        yield
    finally:
        over.set()
        keeper.join()
        subprocess.run(["cp", "-a", lab, lab.with_name("lab-kept")], check=True)
        subprocess.run(["umount", "--lazy", lab], check=True)
        lab.with_name("lab-kept").replace(lab)


def fill(lab, path):
    """Shrink the file system, and write to `path` until it refuses. Gives whether it did."""
    if not lab.is_mount() or _squeezed(lab).exists():
        return False
    _squeezed(lab).touch()
    refused = False
    if _resize(lab, f"size={shutil.disk_usage(lab).used + 2**21}"):
        with suppress(OSError), path.open("ab", buffering=0) as ballast:
            while _squeezed(lab).exists():  # Others free some room meanwhile.
                try:
                    ballast.write(b"ballast\n" * 8192)
                except OSError:
                    refused = True
                    time.sleep(0.02)
    _resize(lab, _ROOMY)
    return refused


def _squeezed(lab):
    return lab.with_name("squeezed")


def _resize(lab, size):
    """It fails if the files have outgrown that size."""
    return not subprocess.call(["mount", "-o", f"remount,{size}", lab], stderr=subprocess.DEVNULL)
