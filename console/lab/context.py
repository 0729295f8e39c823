"""What every action is given: the lab, who is asking, and where progress goes."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from console.base.errors import BadInput
from console.base.redaction import SECRETS
from console.config import CONFIG_NAME, Config, ConfigFile, find_config, load_config
from console.lab import people
from console.lab.pool import Pool, load_pool
from probes.records import Record


class Progress(Record, tag="progress"):
    text: str
    done: int | None = None
    total: int | None = None
    brief: str = ""
    """Where `text` begins by naming the whole action: the rest of it."""


class Lab:
    """Reads its config and pool on first use, so offline actions need neither."""

    def __init__(
        self,
        config_path: Path | None = None,
        *,
        owner: str | None = None,
        readonly: bool = False,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> None:
        self._given_path = config_path
        self.given_owner = owner or os.environ.get(people.OWNER_VARIABLE)
        self.readonly = readonly
        self.on_progress = on_progress

    @property
    def owner(self) -> str:
        return people.checked_owner(self.given_owner or self._default_owner)

    @property
    def owner_abroad(self) -> str:
        """The owner to send to another host."""
        return people.checked_owner(self.given_owner or people.default_owner_abroad())

    @cached_property
    def _default_owner(self) -> str:
        return people.default_owner()

    @cached_property
    def config_path(self) -> Path | None:
        return find_config(self._given_path)

    @cached_property
    def config_file(self) -> ConfigFile:
        if self.config_path is None:
            raise BadInput(
                f"no {CONFIG_NAME} here: pass --config, set LABDECK_CONFIG, "
                "make a lab with `labdeck init DIR`, or try `labdeck demo`"
            )
        return load_config(self.config_path)

    @cached_property
    def config(self) -> Config:
        """The settings; the defaults where there is no config file."""
        return self.config_file.config if self.config_path else Config()

    @property
    def has_pool(self) -> bool:
        """A laptop's config may list hosts and nothing else."""
        path = self.config_path
        return bool(path and (self.config.rules is not None or self._names_pool))

    @property
    def _names_pool(self) -> bool:
        folder = self.config_file.folder
        return bool(self.config.pool or (folder / "pool.json").exists())

    @cached_property
    def pool(self) -> Pool:
        folder = self.config_file.folder
        # Rules need no slot, only a place for the records of their runs.
        if not (self.config.rules is None or self._names_pool or (folder / "runtime").exists()):
            return Pool((folder / "rules-state" / "runtime").resolve(), 1, 32, 4, 600, slots=())
        path = self.config_file.config.pool or self.config_file.folder / "pool.json"
        return load_pool(path, self.config.protected_ports)

    @property
    def output_root(self) -> Path:
        """Where bundles and candidates go unless an action is told otherwise."""
        return self.config.output or self.config_file.folder / "output"

    def progress(
        self, text: str, done: int | None = None, total: int | None = None, *, brief: str = ""
    ) -> None:
        if self.on_progress:
            self.on_progress(Progress(SECRETS.text(text), done, total, SECRETS.text(brief)))
