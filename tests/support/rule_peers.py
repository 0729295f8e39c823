"""The rule benchmark's data, and its job as done by hand in Polars, by pandera and by dataframely.

Each runs as `python rule_peers.py NAME FOLDER`, and prints its time without imports, its peak
memory and its row counts.
"""

import json
import os
import resource
import sys
import time
from datetime import date
from pathlib import Path

import polars as pl

STATUSES = ["new", "paid", "shipped", "returned"]
EMAIL = r"^[^@ ]+@[a-z]+\.[a-z]+$"
SINCE = date(2020, 1, 1)
CUSTOMERS, KEY_SPAN = 100_000, 2**62


def generate(folder, rows):
    """Orders in no order of their ids. Each rule is broken by about 0.3% of them."""
    seeds = iter(range(100))

    def draw(bound):
        return (pl.col("n").hash(next(seeds)) % bound).cast(pl.Int64)

    def scattered(number):
        return (number.hash() % KEY_SPAN).cast(pl.Int64)

    def rarely(bad, good):
        return pl.when(draw(1000) < 3).then(bad).otherwise(good)

    orders = pl.LazyFrame({"n": pl.int_range(rows, eager=True)}).select(
        id=rarely(pl.col("n") + 1, pl.col("n")) * 48_271 % 2_147_483_647,
        customer=rarely(None, scattered(draw(CUSTOMERS))),
        email=pl.format("user{}{}example.com", draw(10**6), rarely(pl.lit(" "), pl.lit("@"))),
        status=rarely(pl.lit("lost"), draw(4).replace_strict(range(4), STATUSES)),
        qty=rarely(0, draw(20) + 1),
        price=rarely(-1.0, draw(50_000) / 100),
        discount=rarely(1.5, draw(50) / 100),
        placed=rarely(0, draw(1500) + 18_300).cast(pl.Int32).cast(pl.Date),
        sku=rarely(None, pl.format("SKU-{}", draw(5000))),
        gift=draw(10) == 0,
    )
    orders.sink_parquet(folder / "orders.parquet", row_group_size=122_880)
    customers = pl.DataFrame({"n": pl.int_range(CUSTOMERS, eager=True)})
    customers = customers.select(
        customer=scattered(pl.col("n")), country=pl.format("C{}", draw(200))
    )
    customers.write_parquet(folder / "customers.parquet")


def codec():
    return {"compression_level": int(os.environ["ZSTD_LEVEL"])}


def joined(folder):
    customers = pl.read_parquet(folder / "customers.parquet")
    assert customers["customer"].is_unique().all()
    orders = pl.scan_parquet(folder / "orders.parquet")
    return orders.join(customers.lazy(), on="customer", how="left", maintain_order="left")


def by_hand():
    def order(folder):
        ids = pl.read_parquet(folder / "orders.parquet", columns=["id"]).to_series().sort()
        repeated = ids[1:].filter(ids[1:] == ids[:-1]).implode()
        del ids
        checks = {
            "customer": pl.col("country").is_not_null(),
            "email": pl.col("email").str.contains(EMAIL),
            "status": pl.col("status").is_in(STATUSES),
            "qty": pl.col("qty") > 0,
            "price": (pl.col("price") >= 0) & pl.col("price").is_not_nan(),
            "discount": pl.col("discount").is_between(0, 1),
            "placed": pl.col("placed") >= SINCE,
            "sku": pl.col("sku").is_not_null(),
            "id": ~pl.col("id").is_in(repeated),
        }
        marks = {f"ok_{name}": check.fill_null(False) for name, check in checks.items()}
        frame = joined(folder).with_columns(**marks).cache()
        good = pl.all_horizontal(list(marks))
        options = codec() | {"row_group_size": int(os.environ["ROW_GROUP_ROWS"]), "lazy": True}
        outputs = [
            frame.filter(good).drop(marks).sink_parquet(folder / "good.parquet", **options),
            frame.filter(~good).sink_parquet(folder / "bad.parquet", **options),
            frame.select(pl.col(marks).sum()),
        ]
        pl.collect_all(outputs, engine="streaming")

    return order


def with_pandera():
    import pandera.polars as pa
    from pandera.errors import SchemaErrors

    schema = pa.DataFrameSchema(
        {
            "country": pa.Column(pl.String),
            "email": pa.Column(pl.String, pa.Check.str_matches(EMAIL)),
            "status": pa.Column(pl.String, pa.Check.isin(STATUSES)),
            "qty": pa.Column(pl.Int64, pa.Check.gt(0)),
            "price": pa.Column(pl.Float64, pa.Check.ge(0)),
            "discount": pa.Column(pl.Float64, pa.Check.in_range(0, 1)),
            "placed": pa.Column(pl.Date, pa.Check.ge(SINCE)),
            "sku": pa.Column(pl.String),
            "id": pa.Column(pl.Int64, unique=True),
        }
    )

    def order(folder):
        frame = joined(folder).collect()
        bad = pl.repeat(False, frame.height, eager=True)
        try:
            schema.validate(frame, lazy=True)
        except SchemaErrors as errors:
            bad = bad.scatter(errors.failure_cases["index"].drop_nulls().unique().sort(), True)
        frame.filter(~bad).write_parquet(folder / "good.parquet", **codec())
        frame.filter(bad).write_parquet(folder / "bad.parquet", **codec())

    return order


def with_dataframely():
    import dataframely as dy

    class Orders(dy.Schema):
        id = dy.Int64(primary_key=True)
        customer = dy.Int64(nullable=True)
        email = dy.String(regex=EMAIL)
        status = dy.String(check=lambda status: status.is_in(STATUSES))
        qty = dy.Int64(min_exclusive=0)
        price = dy.Float64(min=0)
        discount = dy.Float64(min=0, max=1)
        placed = dy.Date(min=SINCE)
        sku = dy.String(nullable=False)
        gift = dy.Bool()
        country = dy.String(nullable=False)

    def order(folder):
        good, failures = Orders.filter(joined(folder).collect())
        good.write_parquet(folder / "good.parquet", **codec())
        failures.details().write_parquet(folder / "bad.parquet", **codec())

    return order


def main(name, folder):
    if name.isdigit():
        generate(folder, int(name))
        return
    order = {"polars": by_hand, "pandera": with_pandera, "dataframely": with_dataframely}[name]()
    started, cpu = time.perf_counter(), time.process_time()
    order(folder)
    measured = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - cpu}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    measured["peak_rss"] = peak if sys.platform == "darwin" else peak << 10
    measured["rows"] = [
        pl.scan_parquet(folder / f"{it}.parquet").select(pl.len()).collect().item()
        for it in ("good", "bad")
    ]
    print(json.dumps(measured))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
