"""What a run makes on its servers, by name, and how that is removed again."""

from collections.abc import Sequence

from console.base.errors import Unknown
from console.base.hashing import sha256_bytes
from console.databases.mysql import mysql_client
from console.lab.pool import ROLES
from console.lab.slots.idle import SlotObserver
from console.system.ports import HOST
from probes.records import Record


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
            name, check = observer.slot.server_name(role), await observer.check_server(role)
            if not check.identified:
                raise Unknown(f"{name}: {check.reason}")
            async with mysql_client(name, observer.slot.address(role)) as client:
                for statement in statements:
                    await client.ask(statement)
        except Unknown as error:
            trouble.append(str(error))
    if trouble:
        raise Unknown("; ".join(trouble))
