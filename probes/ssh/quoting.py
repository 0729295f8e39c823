"""A command line that means the same to every login shell."""

import re

# Within single quotes, fish reads backslashes, and tcsh reads `!` and refuses a newline.
_UNSAFE = re.compile(rb"[^ -~]|['!\\]")


def for_any_shell(script: str) -> str:
    """Runs `script` in `sh`. sshd hands the line to the account's own shell first."""
    escaped = _UNSAFE.sub(lambda it: b"\\0%03o" % it[0][0], script.encode(errors="surrogateescape"))
    return f"""sh -c 'eval "$(printf %b "$1")"' labdeck '{escaped.decode()}'"""
