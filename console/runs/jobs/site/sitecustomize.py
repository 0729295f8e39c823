"""Python imports this as a job starts it. It points an editable install at the frozen source,
and lets labdeck ask where a job stands before it kills it.

It runs in the job's interpreter, so it uses only the standard library of any Python 3.
"""

# Importing pathlib would slow the start of every Python.
# ruff: noqa: PTH100, PTH110, PTH117, PTH120

import os
import sys
from importlib import machinery, util

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LIVE = os.environ.get("LABDECK_CHECKOUT", "")
_COPY = os.environ.get("LABDECK_FROZEN_SOURCE", "")


def _frozen(path: str) -> str:
    """The path's twin in the copy, if it is in the checkout and not in an environment there."""
    real = os.path.realpath(path)
    if not (real + os.sep).startswith(_LIVE + os.sep):
        return path
    spared = [_COPY, os.path.dirname(__file__), sys.prefix, sys.base_prefix]
    for folder in map(os.path.realpath, spared):
        if folder != _LIVE and (real + os.sep).startswith(folder + os.sep):
            return path
    return _COPY + real[len(_LIVE) :]


class _FrozenFinder:
    """Stands before an editable install's own finder, and moves what that finds."""

    def __init__(self, finders: "list[Any]") -> None:
        self._finders = finders

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        found = (it.find_spec(name, path, target) for it in self._finders)
        spec = next(filter(None, found), None)
        if spec is None:
            return None
        folders = [_frozen(it) for it in spec.submodule_search_locations or ()]
        if not spec.has_location:
            if folders != list(spec.submodule_search_locations or ()):
                spec.submodule_search_locations = folders
            return spec
        origin = _frozen(spec.origin)
        if origin == spec.origin:
            return spec
        if not os.path.exists(origin):
            raise ImportError(spec.origin + " was not frozen", name=name)
        return util.spec_from_file_location(
            name, origin, submodule_search_locations=folders or None
        )


def _use_frozen_source() -> None:
    sys.path[:] = [_frozen(it) if os.path.isabs(it) else it for it in sys.path]
    own = (machinery.BuiltinImporter, machinery.FrozenImporter)
    finders = [it for it in sys.meta_path if it not in own and hasattr(it, "find_spec")]
    sys.meta_path.insert(sys.meta_path.index(finders[0]), _FrozenFinder(finders))


def _write_stacks_on_request(path: str) -> None:
    """SIGURG does nothing by default, and this answers even while a driver blocks in C."""
    import _signal  # type: ignore[import-not-found]
    import faulthandler

    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError:
        return
    faulthandler.register(_signal.SIGURG, descriptor)


def _run_the_usual_one() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    rest = [it for it in sys.path if os.path.abspath(it) != here]
    spec = machinery.PathFinder.find_spec("sitecustomize", rest)
    if spec and spec.loader:
        spec.loader.exec_module(util.module_from_spec(spec))


# pytest puts this in its report's name, so that a script which runs it twice leaves both.
os.environ["LABDECK_REPORT"] = (
    "nested" if os.environ.get("PYTEST_CURRENT_TEST") else str(os.getpid())
)
if _LIVE and _COPY:
    _use_frozen_source()
if os.environ.get("LABDECK_STACKS"):
    _write_stacks_on_request(os.environ["LABDECK_STACKS"])
_run_the_usual_one()
