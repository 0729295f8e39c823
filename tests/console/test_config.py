import re
import tomllib
from pathlib import Path

import msgspec
import pytest

from console.base.errors import BadInput
from console.base.redaction import MARK, SECRETS
from console.config import Config, find_config, load_config
from console.rules.settings import RulesSettings
from console.suites.scheduler.inputs import SchedulerSettings

EXAMPLE = Path(__file__).parents[2] / "config.example.toml"


def written(folder, text):
    (folder / "labdeck.toml").write_text(text)
    return folder / "labdeck.toml"


def setting_names(kind):
    for component in msgspec.json.schema(kind, schema_hook=lambda _: {"type": "string"})[
        "$defs"
    ].values():
        yield from component.get("properties", ())


def test_the_example_as_it_stands_is_the_defaults():
    config = load_config(EXAMPLE).config
    assert msgspec.structs.replace(config, pool=None, output=None) == Config()


def test_the_example_shows_every_setting_and_loads_with_all_of_them_on(tmp_path):
    text = re.sub(r"(?m)^# (?=\[|\w+ = )", "", EXAMPLE.read_text())
    loaded = load_config(written(tmp_path, text))
    assert loaded.section("rules", RulesSettings).datasets
    assert loaded.section("suites.scheduler", SchedulerSettings).admin_jar.is_relative_to(tmp_path)
    assert tomllib.loads(text).keys() == set(Config.__struct_fields__)
    for kind in (Config, RulesSettings, SchedulerSettings):
        assert [it for it in setting_names(kind) if not re.search(rf"\b{it}\b", text)] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[watch]\nintervall_seconds = 1", "unknown field `intervall_seconds`.*watch"),
        ('[watch]\ninterval_seconds = "1"', r"\$\.watch\.interval_seconds"),
        ("version = 2", "cannot read that format version"),
        ("pool = pool.json", "line 1"),
        ('[[hosts]]\nname = "a"\n[[hosts]]\nname = "a"', "twice"),
    ],
)
def test_a_fault_names_the_file_and_field(tmp_path, text, cause):
    with pytest.raises(BadInput, match=rf"labdeck\.toml: .*{cause}"):
        load_config(written(tmp_path, text))


def test_a_password_is_taken_as_written_and_learned_even_from_a_faulty_config(tmp_path):
    server = '[[servers]]\nname = "s"\nurl = "mysql://u@db"\npassword = "{}"\n'
    config = load_config(written(tmp_path, server.format("lab%7%(x)s"))).config
    assert config.servers[0].password == "lab%7%(x)s"
    with pytest.raises(BadInput):
        load_config(written(tmp_path, server.format("only-in-a-bad-file") + "typo = 1"))
    assert SECRETS.text("only-in-a-bad-file") == MARK


def test_the_flag_wins_over_the_variable_and_that_over_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert find_config(None) is None
    here = written(tmp_path, "")
    assert find_config(None) == here
    monkeypatch.setenv("LABDECK_CONFIG", "variable.toml")
    assert find_config(None) == tmp_path / "variable.toml"
    assert find_config(Path("flag.toml")) == tmp_path / "flag.toml"
