"""A row of the table that lacks a piece fails here, and not at a key press."""

import inspect

import pytest

from console.lab.actions.registry import action_named
from screens.shell.commands import COMMANDS, OnSlot, Opens, Runs
from screens.shell.controller import Controller
from screens.views.view import View


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_its_handler(name):
    command = COMMANDS[name]
    match command.handler:
        case Opens() as view:
            assert issubclass(view.load(), View)
        case Runs() as operation:
            assert inspect.iscoroutinefunction(operation.load(name))
        case OnSlot(action=action, form=form):
            found = action_named(action)
            arguments = dict.fromkeys(["slot", *(it.name for it in form.fields)])
            inspect.signature(found.function).bind("the lab", **arguments)
            assert command.needs == ("write" if found.writes else "lab")
        case None:
            assert callable(getattr(Controller, f"on_{name}"))


def test_the_controller_has_no_handler_without_a_command():
    own = {name.removeprefix("on_") for name in vars(Controller) if name.startswith("on_")}
    assert own == {name for name, it in COMMANDS.items() if it.handler is None}
