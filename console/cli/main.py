"""The `labdeck` command group. A command's module is imported only when it is used."""

import gc
import getpass
import importlib
import io
import os
import pkgutil
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import click

from console import VERSION
from console.base.errors import BadInput, LabError, as_lab_error
from console.base.log import logged_fault, start_logging
from console.base.redaction import SECRETS
from console.base.text import safe_text
from console.cli.common import common_options, print_json

_INTERRUPTED, _PIPE_CLOSED = 130, 141

_DEFINES_COMMAND = re.compile(
    r'^(?:@command|\w+ = [\w.]*(?:Group|Command))\(\s*"([\w-]+)"', re.MULTILINE
)


def _own_commands() -> dict[str, str]:
    """Each command's module, from the modules' text: importing them all would slow every start."""
    return {
        name: f"{__package__}.{path.stem}"
        for path in Path(__file__).parent.glob("*.py")
        for name in _DEFINES_COMMAND.findall(path.read_text(encoding="utf-8"))
    }


class LazyGroup(click.Group):
    """`modules` names the module that defines each command."""

    def __init__(self, modules: Mapping[str, str], **settings: Any) -> None:
        super().__init__(**settings)
        self._modules = modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._modules:
            return None
        defined = vars(importlib.import_module(self._modules[cmd_name])).values()
        return next(it for it in defined if isinstance(it, click.Command) and it.name == cmd_name)


def labdeck_group(
    more_commands: Mapping[str, str] | None = None, default: str | None = None
) -> click.Group:
    """`default` names the command that a bare `labdeck` runs."""

    def run_default() -> None:
        context = click.get_current_context()
        if context.invoked_subcommand is None and default:
            context.invoke(pkgutil.resolve_name(default))

    group = LazyGroup(
        {**(more_commands or {}), **_own_commands()},
        name="labdeck",
        help="Watch and run experiments on shared database servers. With no command, the console.",
        epilog="Exit codes: 0 done or pass, 1 fail, 2 bad input, 3 unknown, 4 refused.",
        params=common_options(),
        callback=run_default,
        invoke_without_command=default is not None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    return click.version_option(VERSION, message="labdeck %(version)s")(group)


def run_group(group: click.Group) -> NoReturn:
    """Run a command line, and turn whatever ends it into a message and an exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    _name_the_account()
    start_logging()
    try:
        _check_encoding(sys.argv[1:])
        code = group.main(prog_name="labdeck", standalone_mode=False)
    except click.Abort:
        code = _INTERRUPTED
    except click.ClickException as error:
        hint = ""
        if isinstance(error, click.UsageError) and error.ctx:
            hint = f"\nSee `{error.ctx.command_path} --help`."
        if isinstance(error, click.NoSuchOption) and error.ctx and error.ctx.info_name == "command":
            hint = f" Your own command and its options go after `--`.{hint}"
        code = _fail(error.format_message() + hint, error.exit_code)
    except BrokenPipeError:
        os._exit(_PIPE_CLOSED)
    except (LabError, OSError) as error:
        failure = as_lab_error(error)
        code = _fail(str(failure), failure.exit_code)
    except Exception as error:
        code = _fail(logged_fault(error), LabError.exit_code)
    gc.freeze()  # Or leaving would search every module for garbage.
    sys.exit(code)


def _name_the_account() -> None:
    """A container's uid may have no passwd entry, and libraries too ask for its name."""
    try:
        getpass.getuser()
    except (KeyError, OSError):
        os.environ["LOGNAME"] = str(os.getuid())


def _check_encoding(words: Sequence[str]) -> None:
    """Python keeps undecodable bytes as lone surrogates, which no record can hold."""
    for number, word in enumerate(words, 1):
        try:
            word.encode()
        except UnicodeEncodeError:
            # By its place only, since it may hold a password.
            encoding = sys.getfilesystemencoding().upper()
            raise BadInput(f"argument {number} is not {encoding} text") from None


def _fail(message: str, exit_code: int) -> int:
    message = safe_text(SECRETS.text(message), keep_lines=True)
    click.echo(f"labdeck: {message}", err=True)
    own_words = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
    if "--json" in own_words:
        print_json({"error": message, "exit_code": exit_code})
    return exit_code
