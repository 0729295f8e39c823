import shlex
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from probes.ssh.quoting import for_any_shell


@pytest.mark.parametrize("shell", ["sh", "bash", "fish", "tcsh"])
@settings(max_examples=15)
@given(st.lists(st.text("\\'\"!\n\t $`%~*(){}#;&é数0a-", max_size=12), min_size=1, max_size=6))
@example(["a\\\\b", "ends\\", "wow!x", "two\nlines\n", "\\0101", ""])
def test_every_login_shell_hands_on_the_same_arguments(shell, words):
    line = for_any_shell(shlex.join(["printf", "%s\\0", *words]))
    printed = subprocess.run([shell, "-c", line], capture_output=True, check=True).stdout
    assert printed.decode().split("\0")[:-1] == words
