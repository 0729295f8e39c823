"""What a run makes on its servers, by name, and how that is removed again."""

import asyncio
from collections.abc import Sequence

from console.base.errors import Unknown
from console.base.files import sha256_bytes
from console.lab.idle import SlotObserver
from console.lab.pool import HOST, ROLES
from probes import mysql
from probes.records import ProbeError, Record

_DEADLINE_SECONDS = 60.0


class Namespace(Record):
    digits: str

    @property
    def schema(self) -> str:
        return f"pekko_test_cdc_window_{self.digits}"

    @property
    def capture(self) -> str:
        return f"a0_{self.digits}"

    @property
    def owner_lock(self) -> str:
        return f"pekko_capture_{self.capture}"

    @property
    def blind_user(self) -> str:
        return f"labdeck_blind_{self.digits}"

    @property
    def blind_account(self) -> str:
        return f"'{self.blind_user}'@'{HOST}'"


def namespace_of(run_id: str, name: str) -> Namespace:
    """Derived from the run's id, so that whoever closes a crashed run can find it."""
    return Namespace(sha256_bytes(f"{run_id}/{name}".encode())[:12])


async def on_both_servers(observer: SlotObserver, statements: Sequence[str]) -> None:
    """Run statements on each server that is the pool's own. Raises Unknown for the others."""
    trouble = []
    for role in ROLES:
        try:
            if not (look := await observer.look_at(role)).identified:
                raise ProbeError(look.reason)
            async with asyncio.timeout(_DEADLINE_SECONDS):
                connection = await mysql.connect(observer.slot.address(role))
                try:
                    for statement in statements:
                        await mysql.rows(connection, statement)
                finally:
                    await mysql.disconnect(connection)
        except (ProbeError, TimeoutError) as error:
            trouble.append(f"{observer.slot.server_name(role)}: {str(error) or 'no answer'}")
    if trouble:
        raise Unknown("; ".join(trouble))
