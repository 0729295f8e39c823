"""Minting the tokens for one run of a flow."""

import math
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from console.base import files
from console.base.errors import BadInput
from console.base.redaction import SECRETS
from console.base.text import format_duration
from console.lab.actions.registry import action
from console.lab.context import Lab
from console.rules.flows import find_flow, load_flow
from console.rules.publishing import pin_flow
from console.rules.service.kestra import node_label
from console.rules.service.tokens import Signer
from console.rules.settings import MAX_TOKEN_SECONDS, RulesConfig
from console.rules.storage import open_storage
from console.rules.tasks import checked_correlation, digest_of
from probes.records import Record


class NodeToken(Record):
    node: str
    kestra_input: str
    token: str


class TokenFile(Record):
    version: Literal[1]
    flow: str
    correlation: str
    nodes: list[NodeToken]


class Minted(Record):
    """The tokens themselves are only ever in the file."""

    file: str
    flow: str
    flow_version: str
    correlation: str
    nodes: list[str]
    expires_ns: int


@action
async def mint_tokens(
    lab: Lab,
    *,
    flow: str,
    correlation: str,
    ttl_seconds: float | None = None,
    output: Path | None = None,
) -> Minted:
    config = RulesConfig(lab)
    checked_correlation(correlation)
    ttl = config.settings.service.token_seconds if ttl_seconds is None else ttl_seconds
    if not 1 <= ttl <= MAX_TOKEN_SECONDS:
        raise BadInput(f"a token lives from 1s to {format_duration(MAX_TOKEN_SECONDS)}")
    given = load_flow(find_flow(config, flow))
    signer = Signer(config.key_file)
    async with open_storage(lab) as storage:
        pinned = await pin_flow(storage, given)
    expires = math.ceil(time.time() + ttl)
    nodes = [
        NodeToken(
            node.id,
            f"token_{node_label(given, node.id)}",
            signer.mint(pinned.task(config.scope, node.id, correlation), expires),
        )
        for node in pinned.nodes
    ]
    SECRETS.add(*(node.token for node in nodes))
    content = files.json_bytes(TokenFile(1, given.name, correlation, nodes))
    if output:
        files.publish(output, content, files.PRIVATE)
    else:
        output = _token_folder(config) / f"{correlation}-{digest_of(given.name)[:8]}.json"
        files.replace(output, content)
    ids = [node.node for node in nodes]
    return Minted(str(output), given.name, pinned.version, correlation, ids, expires * 10**9)


def _token_folder(config: RulesConfig) -> Path:
    """Without the files of tokens that expired long ago."""
    folder = files.private_folder(config.state / "tokens")
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            if (
                path.stat().st_mtime
                < time.time() - MAX_TOKEN_SECONDS - config.settings.keep_seconds
            ):
                path.unlink()
    return folder
