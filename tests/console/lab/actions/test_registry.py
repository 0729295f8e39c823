import importlib
import pkgutil
import re
from pathlib import Path

import pytest

import console
from console.base.errors import BadInput
from console.lab.actions.registry import AREAS, Action, action_named

ROOT = Path(console.__file__).parents[1]


def every_action():
    found = (vars(importlib.import_module(module)).values() for module in AREAS.values())
    return {it.name: it for values in found for it in values if isinstance(it, Action)}


def test_every_module_loads_and_so_every_action_has_an_area():
    for module in pkgutil.walk_packages(console.__path__, "console."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    assert all(action_named(name) is it for name, it in every_action().items())


def test_names_on_the_wire_hold_no_module_path():
    assert {"leases.acquire", "servers.stop_servers", "suites.start_run"} <= every_action().keys()
    for name in ("console.lab.leases.actions:acquire", "leases.own_lease", "os.system"):
        with pytest.raises(BadInput, match="has no action"):
            action_named(name)


def test_every_action_is_reached_by_a_command_a_key_or_another_action():
    paths = [*(ROOT / "console").rglob("*.py"), *(ROOT / "screens").rglob("*.py")]
    text = "".join(path.read_text() for path in paths)
    names = (name.partition(".")[2] for name in every_action())
    assert [it for it in names if not re.search(rf'\b{it}(\.request\(|",|,\n)', text)] == []
