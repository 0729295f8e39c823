"""The config file: where it is found, and what it may say."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, dataclass_transform
from urllib.parse import unquote

import msgspec
from msgspec import Meta, field

from console.base.documents import convert, read_toml
from console.base.errors import BadInput
from console.base.redaction import SECRETS

T = TypeVar("T")

CONFIG_NAME = "labdeck.toml"
PROJECT_SETTINGS_NAME = ".labdeck.toml"
Seconds = Annotated[float, Meta(gt=0, le=366 * 86400)]
Name = Annotated[str, Meta(min_length=1, max_length=64)]


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A closed table of the config: a misspelt key is an error."""


class Programs(Settings):
    """Programs to use instead of those on PATH or from conda-forge."""

    mysqld: Path | None = None
    mysql: Path | None = None
    java: Path | None = None
    mvn: Path | None = None
    gradle: Path | None = None
    sbt: Path | None = None
    postgres: Path | None = None
    minio: Path | None = None


class Watch(Settings):
    interval_seconds: Annotated[float, Meta(ge=0.25, le=3600)] = 1.0
    deadline_seconds: Seconds = 3.0
    named_locks: tuple[Name, ...] = ()
    dump_keepalive_seconds: Seconds = 60.0


class Runs(Settings):
    idle_wait_seconds: Seconds = 180.0


class Freeze(Settings):
    """Overrides of what `freeze` works out from a project."""

    sources: tuple[str, ...] | None = None
    test_sources: tuple[str, ...] | None = None
    build: tuple[str, ...] | None = None
    classpath_file: str | None = None
    include: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    exclude: tuple[str, ...] = ()
    max_mib: Annotated[int, Meta(ge=1, le=4096)] = 200


class ProjectSettings(Settings):
    """What a project carries itself. Its `freeze` takes the place of the lab's."""

    version: Literal[1] = 1
    freeze: Freeze = Freeze()


class Appearance(Settings):
    theme: Literal["dark", "light"] = "dark"
    bell: bool = True
    keys: dict[str, str] = field(default_factory=dict)


class Host(Settings):
    """Another lab, reached over SSH."""

    name: Name
    ssh: str | None = None
    command: str = "labdeck"
    config: str | None = None


class Server(Settings):
    """A server to show beside the slots."""

    name: Name
    url: str
    password: str | None = None
    ssh: str | None = None


class Config(Settings):
    version: Literal[1] = 1
    pool: Path | None = None
    output: Path | None = None
    folders: tuple[Path, ...] = ()
    protected_ports: tuple[int, ...] = ()
    programs: Programs = Programs()
    watch: Watch = Watch()
    runs: Runs = Runs()
    freeze: Freeze = Freeze()
    console: Appearance = field(default_factory=Appearance)
    hosts: tuple[Host, ...] = ()
    servers: tuple[Server, ...] = ()
    # Read by their owners through `ConfigFile.section`, so that a plugin can bring its own.
    rules: dict[str, Any] | None = None
    suites: dict[str, dict[str, Any]] = field(default_factory=dict)


class ConfigFile(msgspec.Struct, frozen=True):
    """A config, and where it was read from."""

    path: Path
    config: Config

    @property
    def folder(self) -> Path:
        return self.path.parent

    def section(self, name: str, kind: type[T]) -> T:
        """The table `[rules]` or `[suites.NAME]`, checked against its owner's type."""
        suite = name.removeprefix("suites.")
        table = self.config.rules if name == "rules" else self.config.suites.get(suite)
        return convert(table or {}, kind, f"{self.path} [{name}]", folder=self.folder)


def find_config(given: Path | None) -> Path | None:
    """`--config`, LABDECK_CONFIG, ./labdeck.toml, the user's own, or else their default lab's."""
    if named := given or os.environ.get("LABDECK_CONFIG"):
        path = Path(named).absolute()
        return path / CONFIG_NAME if path.is_dir() else path
    if Path(CONFIG_NAME).exists():
        return Path(CONFIG_NAME).absolute()
    from platformdirs import user_config_path

    personal = user_config_path("labdeck") / CONFIG_NAME
    return personal if personal.exists() else default_lab()


def _default_link() -> Path:
    from platformdirs import user_config_path

    return user_config_path("labdeck") / "default-lab"


def default_lab() -> Path | None:
    """The config of the lab that commands use from any folder, while it exists."""
    link = _default_link()
    return link.resolve() if os.access(link, os.F_OK) else None


def offer_as_default(config: Path) -> bool:
    """Whether it is the default lab now. One that still exists is never displaced."""
    if default_lab() is None:
        with suppress(OSError):  # A read-only home costs only the convenience.
            link = _default_link()
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(config)
    return default_lab() == config.resolve()


def load_config(path: Path) -> ConfigFile:
    """Read a TOML config, or take a bare pool.json with default settings."""
    if path.suffix.lower() == ".json":
        return ConfigFile(path, Config(pool=path))
    document = read_toml(path)
    _learn_secrets(document)
    config = convert(document, Config, str(path), folder=path.parent)
    for table, entries in (("hosts", config.hosts), ("servers", config.servers)):
        names = [entry.name for entry in entries]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise BadInput(f"{path}: [[{table}]] has the name {repeated!r} twice")
    return ConfigFile(path, config)


def _learn_secrets(value: Any, key: str = "") -> None:
    if isinstance(value, dict):
        for name, item in value.items():
            _learn_secrets(item, name)
    elif isinstance(value, list):
        for item in value:
            _learn_secrets(item, key)
    elif isinstance(value, str):
        if key.endswith(("password", "secret", "secret_key", "token")):
            SECRETS.add(value)
        elif in_url := re.match(r"[\w+]+://[^/:@]*:(.+)@", value):
            SECRETS.add(in_url[1], unquote(in_url[1]))
