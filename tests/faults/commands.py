"""Running labdeck's commands for the journal."""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress

from console.cli.main import labdeck_group, run_group
from tests.faults.journal import now

_MODULES = "cli.leases cli.runs cli.watching cli.labs cli.checkpoints cli.evidence"
_MODULES += " suites.command.suite suites.faults.suite watch.sources.slot"


def preload(*, remote):
    """Importing costs most of a command, so an operator imports once and forks for each."""
    for module in _MODULES.split():
        importlib.import_module(f"console.{module}")
    if remote:
        importlib.import_module("probes.ssh.link")


def labdeck(stage, *words, owner, host=None, env=None, login=None, **facts):
    """Gives the command's JSON answer; None for an error. With `env` it starts afresh.

    With `login`, an SSH_CONNECTION, labdeck is not told the owner's name.
    """
    words, began = list(map(str, words)), now()
    arguments = [*([] if login else ["--owner", owner]), "--json"]
    arguments += [*(["--host", host] if host else []), *words]
    added = {"SSH_CONNECTION": login} if login else {}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        if env or stage.other_program.exists():
            other = stage.other_program.exists() and [stage.other_program]
            argv = [*(other or [sys.executable, "-m", "console.cli"]), *arguments]
            code = subprocess.call(argv, env=(env or os.environ) | added, stdout=out, stderr=errors)
        else:
            code = _in_a_fork(arguments, added, out, errors)
        ended = now()
        out.seek(0)
        errors.seek(0)
        printed, complaints = out.read(), errors.read()
    answer = None
    with suppress(ValueError):
        answer = json.loads(printed)
    answer = None if answer is None or "error" in answer else answer
    facts |= {"words": words, "owner": owner, "code": code, "operation": words != ["status"]}
    stage.note(
        "command", began=began, ended=ended, answer=answer, said=printed + complaints, **facts
    )
    return answer


def _in_a_fork(arguments, variables, out, errors):
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        os.dup2(out.fileno(), 1)
        os.dup2(errors.fileno(), 2)
        os.closerange(3, 256)  # Or the command would hold the operator's sessions.
        sys.modules["sitecustomize"].afflict_this_process()
        os.environ.update(variables)
        sys.argv = ["labdeck", *arguments]
        run_group(labdeck_group())
    except SystemExit as exited:
        os._exit(exited.code or 0)
    finally:
        traceback.print_exc()
        os._exit(1)
