"""Making and revoking the one secret that an orchestrator stores for a flow."""

import secrets
from pathlib import Path

from console.base import files
from console.base.errors import BadInput
from console.base.redaction import SECRETS
from console.lab.actions.registry import action, query
from console.lab.context import Lab
from console.rules.flows import find_flow, load_flow
from console.rules.ledger import credentials
from console.rules.ledger.credentials import Credential
from console.rules.publishing import pin_flow
from console.rules.queries import reading_ledger
from console.rules.service.kestra import secret_name
from console.rules.settings import RulesConfig
from console.rules.storage import open_storage
from probes.records import Record


class Issued(Record):
    """The secret itself is only ever in the file."""

    id: str
    flow: str
    file: str
    kestra_secret: str


@action
async def create_credential(lab: Lab, *, flow: str, output: Path) -> Issued:
    config = RulesConfig(lab)
    given = load_flow(find_flow(config, flow))
    SECRETS.add(secret := f"ldk1_{secrets.token_urlsafe(32)}")
    async with open_storage(lab) as storage:
        await pin_flow(storage, given)  # A flow that cannot run is refused now, not at night.
        files.publish(output, secret.encode(), files.PRIVATE)
        made = await credentials.add(storage.ledger, config.scope, given, secret, lab.owner)
    return Issued(made, given.name, str(output), secret_name(given))


@query
async def list_credentials(lab: Lab) -> list[Credential]:
    config = RulesConfig(lab)
    async with reading_ledger(config, needed=credentials.MIGRATION) as ledger:
        return await credentials.listed(ledger, config.scope) if ledger else []


@action
async def revoke_credential(lab: Lab, *, credential: str) -> str:
    async with open_storage(lab) as storage:
        if not await credentials.revoke(storage.ledger, storage.config.scope, credential):
            raise BadInput(f"no credential {credential!r}; see `labdeck rules credential list`")
    return f"Revoked {credential}. Neither it nor its tokens are accepted from now on."
