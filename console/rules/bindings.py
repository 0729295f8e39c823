"""From the config's names to the files, tables and buckets that they stand for."""

import os
import secrets
from contextlib import suppress
from typing import Literal

from console.base import files
from console.base.documents import read_text
from console.base.errors import BadInput
from console.base.redaction import SECRETS
from console.databases.credentials import address_of, check_authorities, configured
from console.rules.ledger.private_server import PrivateServer
from console.rules.plans.compiled import CompiledPlan, schema_hash
from console.rules.settings import DatabaseSettings, DatasetSettings, InBucket, RulesConfig
from console.rules.sources.datasets import Dataset, LocalFile, S3Object, Table
from console.rules.tasks import digest_of
from probes.records import Address
from probes.s3 import Bucket

Dialect = Literal["postgresql", "mysql"]


def dataset_settings(config: RulesConfig, name: str) -> DatasetSettings:
    if bound := config.settings.datasets.get(name):
        return bound
    raise BadInput(
        f"{config.path}: nothing binds the dataset {name!r}; add [rules.datasets.{name}]"
    )


def dataset(config: RulesConfig, name: str) -> Dataset:
    bound, table = dataset_settings(config, name), f"rules.datasets.{name}"
    if bound.path:
        return LocalFile(str(bound.path))
    if bound.key:
        return S3Object(bucket(config, bound, table), bound.key)
    assert bound.url and bound.table
    engine, address = _server(config, bound.url, bound.password, table)
    order_by = (bound.order_by,) if isinstance(bound.order_by, str) else bound.order_by
    return Table(engine, address, bound.table, order_by, bound.schema, bound.accept_row_security)


def bucket(config: RulesConfig, given: InBucket, table: str) -> Bucket:
    """With no endpoint of its own, it is on the artifact store's."""
    store = config.settings.store
    server = given if given.endpoint else store
    name = given.bucket or server.bucket
    if not (server.endpoint and name):
        raise BadInput(f"{config.path} [{table}]: an S3 object needs an endpoint and a bucket")
    keys = given if given.access_key or given.secret_key else server
    access, secret, session = keys.access_key, keys.secret_key, None
    if not (access or secret):
        variables = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
        access, secret, session = map(os.environ.get, variables)
    if not (access and secret):
        raise BadInput(
            f"{config.path} [{table}]: give access_key and secret_key, "
            "or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    SECRETS.add(secret, session)
    tls_ca = str(server.tls_ca) if server.tls_ca else None
    place = (server.endpoint, name, access, secret, server.region)
    return Bucket(*place, session, tls_ca, server.addressing)


def postgres_address(config: RulesConfig, given: DatabaseSettings, table: str) -> Address:
    engine, address = _server(config, given.url, given.password, table)
    if engine != "postgresql":
        raise BadInput(f"{config.path} [{table}]: url must start with postgresql://")
    return address


def ledger_address(config: RulesConfig) -> Address | None:
    """None while the ledger is the private server, and that is not running."""
    if config.settings.ledger:
        return postgres_address(config, config.settings.ledger, "rules.ledger")
    return PrivateServer(config.private_server).address()


def database_of(address: Address) -> str:
    """Which database it is, whoever logs in."""
    return f"{address.unix_socket or address.host}:{address.port}/{address.database or ''}"


def mask_key(config: RulesConfig) -> str:
    """The key of `hash` masks: the config's, else one made once for this lab."""
    if config.settings.mask_secret:
        return config.settings.mask_secret
    path = files.private_folder(config.state) / "mask.key"
    if not path.exists():
        with suppress(FileExistsError):
            files.publish(path, secrets.token_hex(32).encode(), files.PRIVATE)
    key = read_text(path).strip()
    SECRETS.add(key)
    return key


def binding_digest(config: RulesConfig, name: str) -> str:
    """What a dataset's name means, whoever reads it and wherever the lab's folder is."""
    match dataset(config, name):
        case LocalFile(path=path):
            return digest_of("file", path.removeprefix(f"{config.path.parent}{os.sep}"))
        case Table() as it:
            return digest_of(it.engine, database_of(it.address), it.schema, it.table, it.order_by)
        case S3Object() as it:
            return digest_of("s3", repr(it.bucket), it.key)


def plan_digest(config: RulesConfig, plan: CompiledPlan) -> str:
    """Over the plan, its schemas and its bindings. A flow may supply the main input."""
    bound = [n for n in plan.datasets if n in plan.lookups or n in config.settings.datasets]
    return digest_of(
        plan.digest,
        schema_hash(plan.input),
        schema_hash(plan.output),
        {name: binding_digest(config, name) for name in bound},
        mask_key(config) if plan.needs_mask_key else None,
    )


def _server(
    config: RulesConfig, url: str, password: str | None, table: str
) -> tuple[Dialect, Address]:
    try:
        server = configured(url, password, config.path.parent)
        check_authorities(server)
    except BadInput as error:
        raise BadInput(f"{config.path} [{table}]: {error}") from error
    if not server.database:
        raise BadInput(f"{config.path} [{table}]: url must end with /DATABASE")
    return "postgresql" if server.postgres else "mysql", address_of(server)
