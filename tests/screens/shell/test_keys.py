import pytest

from console.base.errors import BadInput
from screens.shell.commands import COMMANDS, GROUPS
from screens.shell.keymap import Keymap


def test_no_two_commands_share_a_default_key():
    keys = [key for command in COMMANDS.values() for key in command.keys.split()]
    assert len(keys) == len(set(keys))
    assert len(COMMANDS) == sum(map(len, GROUPS.values()))


def test_destructive_commands_are_on_capitals_and_multiplexer_keys_are_free():
    keys = Keymap({})
    for name in ("release", "takeover", "clear", "stop", "stop_servers"):
        assert all(key.isupper() for key in keys.keys(name))
    assert not any(keys.command(f"ctrl+{letter}", None) for letter in "abdk")


@pytest.mark.parametrize("typed", ["x f5", "x,f5", "x, F5", " x  f5 "])
def test_a_remapped_command_leaves_its_old_key(typed):
    keys = Keymap({"release": typed})
    assert keys.command("x", "x") == keys.command("f5", None) == "release"
    assert keys.command("R", "R") is None


def test_two_commands_can_swap_keys_and_a_spare_key_can_be_taken():
    keys = Keymap({"sort": "d", "reverse": "s", "copy": "j"})
    assert [keys.command(key, key) for key in "dsj"] == ["sort", "reverse", "copy"]
    assert keys.keys("down") == ["down"]


def test_keys_match_however_the_terminal_reports_them():
    keys = Keymap({})
    assert keys.command("question_mark", "?") == "help"
    assert keys.command("shift+r", "R") == "release"
    assert keys.command("alt+r", "r") is None


@pytest.mark.parametrize(
    ("remapped", "message"),
    [
        ({"relaese": "x"}, "no command 'relaese'"),
        ({"release": "control-x"}, "release: 'control-x' is not a key"),
        ({"release": "x", "stop": "x"}, "'x' is both release and stop"),
    ],
)
def test_a_wrong_keymap_is_refused_with_its_cause(remapped, message):
    with pytest.raises(BadInput, match=message):
        Keymap(remapped)


def test_a_command_whose_key_is_taken_is_named_by_the_palettes_words():
    keys = Keymap({"release": "a"})
    assert (keys.command("a", "a"), keys.key("acquire")) == ("release", ":acquire")
