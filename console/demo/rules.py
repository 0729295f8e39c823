"""The demo's two-node rule flow: its plans, made-up orders, and the config that binds them."""

import random
from collections.abc import Iterator
from pathlib import Path

from console.base import files
from console.lab.actions.registry import action
from console.lab.context import Lab
from console.rules.publishing import publish_plans

EXAMPLE = Path(__file__).with_name("rules_example")
FLOW = "nightly"
PLANS = ("clean-orders.json", "order-totals.json")
CONFIG = """
[rules.datasets.orders]
path = "rules/orders.csv"

[rules.datasets.regions]
path = "rules/regions.csv"
"""
COUNTRIES = ("BR", "CN", "DE", "IN", "JP", "NG", "NO", "US")


def write_example(lab_folder: Path, orders: int = 300_000) -> None:
    """Put the example under `rules/`. A file that is there already may have been edited."""
    folder = files.private_folder(lab_folder / "rules")
    regions = (f"{region},{country}\n" for region, country in enumerate(COUNTRIES, 1))
    contents = {path.name: iter([path.read_text()]) for path in EXAMPLE.glob("*.json")}
    contents["regions.csv"] = iter(["region,country\n", *regions])
    contents["orders.csv"] = _orders(orders)
    for name, lines in contents.items():
        if not (folder / name).exists():
            with files.publishing(folder / name) as stream:
                stream.writelines(map(str.encode, lines))


@action
async def publish_example(lab: Lab) -> None:
    """This starts the private ledger. `console.rules.queries.stop_ledger` stops it."""
    await publish_plans(lab, paths=[lab.config_file.folder / "rules" / name for name in PLANS])


def _orders(count: int) -> Iterator[str]:
    """Mostly good rows, and a few that each rule catches."""
    chance = random.Random(1)
    yield "id,region,email,qty,amount\n"
    for number in range(1, count + 1):
        flaw = chance.randrange(1000)
        order = {0: 0, 1: number - 1, 2: number - 1}.get(flaw, number)
        region = 99 if flaw in (3, 4) else 1 + number % len(COUNTRIES)
        qty = {5: "0", 6: "-1", 7: "", 8: "two"}.get(flaw, 1 + flaw % 9)
        yield f"{order},{region}, User{number}@Example.org,{qty},{flaw // 4}.{number % 100:02}\n"
