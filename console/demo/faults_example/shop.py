"""Connections for the example, and its tables: `python3 shop.py` makes them."""

import asyncio
import os

import asyncmy

ORDERS = 30


async def connect(server: str) -> asyncmy.Connection:
    """In a sweep, these variables point at labdeck's relays."""
    names = ("host", "port", "user", "password")
    given = {name: os.environ[f"LABDECK_{server}_{name}".upper()] for name in names}
    port = int(given.pop("port"))
    connection: asyncmy.Connection = await asyncmy.connect(
        **given, port=port, allow_public_key_retrieval=True
    )
    return connection


async def run(connection: asyncmy.Connection, statement: str, *values: object) -> list[tuple[int]]:
    async with connection.cursor() as cursor:
        await cursor.execute(statement, values or None)
        return list(await cursor.fetchall())


async def seed() -> None:
    source, state = await connect("source"), await connect("state")
    await run(source, "CREATE DATABASE shop")
    await run(source, "CREATE TABLE shop.orders (id INT PRIMARY KEY, total DECIMAL(8, 2))")
    for number in range(1, ORDERS + 1):
        await run(source, "INSERT INTO shop.orders VALUES (%s, %s * 1.25)", number, number)
    await source.commit()
    await run(state, "CREATE DATABASE sink")
    await run(state, "CREATE TABLE sink.orders (id INT, total DECIMAL(8, 2))")
    await run(state, "CREATE TABLE sink.offsets AS SELECT 0 AS last_id")


if __name__ == "__main__":
    asyncio.run(seed())
