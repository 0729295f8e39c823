"""The config's `[rules]` table."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from console.config import Name, Seconds, Settings
from console.lab.context import Lab
from console.rules.limits import Limits

Text = Annotated[str, Meta(min_length=1)]
MAX_TOKEN_SECONDS = 86400
TRANSFER_SECONDS = 600
URL_RULE = "must look like https://host or http://host:port, with no login in it"
# botocore takes no other name, such as a container's with an underscore.
_S3_HOST = r"https?://(\[|([a-z0-9]([a-z0-9-]*[a-z0-9])?(\.|(?=[:/]|$)))+([:/]|$))"


def is_http_url(text: str) -> bool:
    host = r"([\w-]{1,63}(\.[\w-]{1,63})*\.?|\[[0-9a-f:]+\])"
    found = re.fullmatch(rf"https?://{host}(:(?P<port>[0-9]{{1,5}}))?(/[\w./~%-]*)?", text)
    return found is not None and int(found["port"] or 0) < 65536


class InBucket(Settings):
    endpoint: str | None = None
    bucket: Text | None = None
    region: Text = "us-east-1"
    access_key: Text | None = None
    secret_key: Text | None = None
    tls_ca: Path | None = None
    addressing: Literal["path", "virtual"] = "path"

    def __post_init__(self) -> None:
        if self.endpoint is not None and not is_http_url(self.endpoint):
            raise ValueError(f"endpoint {URL_RULE}")
        if self.endpoint and not re.match(_S3_HOST, self.endpoint, re.ASCII | re.IGNORECASE):
            raise ValueError(
                "endpoint's host may have only ASCII letters, digits, dots and hyphens"
            )
        if self.bucket and not re.fullmatch(r"[\w.-]{1,255}", self.bucket, re.ASCII):
            raise ValueError("bucket is its name alone: letters, digits, dots and hyphens")


class StoreSettings(InBucket):
    """A bucket, or else a folder."""

    folder: Path | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folder and (self.bucket or self.endpoint):
            raise ValueError("a store is a folder or a bucket, not both")
        if bool(self.bucket) != bool(self.endpoint):
            raise ValueError("an S3 store needs both endpoint and bucket")


class DatasetSettings(InBucket):
    """A file (`path`), a table (`url`, `table`) or an S3 object (`key`)."""

    path: Path | None = None
    url: Text | None = None
    password: str | None = None
    table: Text | None = None
    schema: Text | None = None
    order_by: tuple[Text, ...] | Text = ()
    accept_row_security: bool = False
    key: Text | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        of_table = (self.url, self.table, self.password, self.schema, self.order_by)
        of_object = (self.key, self.bucket, self.endpoint, self.access_key, self.secret_key)
        if [bool(self.path), any(of_table), any(of_object)].count(True) != 1:
            raise ValueError("a dataset is one of: path; url and table; key in an S3 bucket")
        if any(of_table) and not (self.url and self.table):
            raise ValueError("a table needs both url and table")
        if any(of_object) and not self.key:
            raise ValueError("an S3 object needs a key")


class DatabaseSettings(Settings):
    url: Text
    password: str | None = None


class StagingSettings(DatabaseSettings):
    schema: str = "labdeck_staging"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", self.schema):
            raise ValueError("schema is up to 63 lower-case letters, digits and underscores")


class ServiceSettings(Settings):
    workers: Annotated[int, Meta(ge=1, le=256)] = 2
    key_file: Path | None = None
    token_seconds: Annotated[float, Meta(ge=1, le=MAX_TOKEN_SECONDS)] = 1800.0
    shutdown_seconds: Annotated[float, Meta(ge=0, le=86400)] = 20.0


class RulesSettings(Settings):
    folder: Path | None = None
    state: Path | None = None
    deployment: Name = "labdeck"
    environment: Name = "lab"
    mask_secret: Annotated[str, Meta(min_length=16)] | None = None
    lease_seconds: Annotated[float, Meta(ge=1, le=3600)] = 30.0
    keep_seconds: Seconds = 7 * 86400.0
    grace_seconds: Annotated[float, Meta(ge=0, le=366 * 86400)] = 600.0
    limits: Limits = Limits()
    ledger: DatabaseSettings | None = None
    store: StoreSettings = StoreSettings()
    staging: StagingSettings | None = None
    service: ServiceSettings = ServiceSettings()
    datasets: dict[str, DatasetSettings] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (self.deployment + self.environment).isprintable():
            raise ValueError("deployment and environment are printable text")

    @property
    def attempt_seconds(self) -> float:
        """The longest attempt: its worker's timeout, and as long again or more for transfers."""
        return self.limits.timeout_seconds + max(self.limits.timeout_seconds, TRANSFER_SECONDS)


class RulesConfig:
    """The settings, with the places that they leave to the config file's folder."""

    def __init__(self, lab: Lab) -> None:
        self.path = lab.config_file.path
        self.settings = lab.config_file.section("rules", RulesSettings)
        self.folder = self.settings.folder or self.path.parent / "rules"
        self.state = self.settings.state or self.path.parent / "rules-state"
        self.private_server = self.state / "postgres"
        self.flows_lock = self.state / "flows.lock"
        self.work = self.state / "work"
        self.artifacts = self.settings.store.folder or self.state / "artifacts"
        self.key_file = self.settings.service.key_file or self.state / "token.key"
        self.scope = (self.settings.deployment, self.settings.environment)
