"""Copies orders in batches. Each batch and its offset are one transaction."""

import asyncio

from shop import connect, run

NEXT_BATCH = "SELECT id, total FROM shop.orders WHERE id > %s ORDER BY id LIMIT 15"


async def copy() -> None:
    source, state = await connect("source"), await connect("state")
    ((last_id,),) = await run(state, "SELECT last_id FROM sink.offsets FOR UPDATE")
    while orders := await run(source, NEXT_BATCH, last_id):
        for order in orders:
            await run(state, "INSERT INTO sink.orders VALUES (%s, %s)", *order)
        last_id = orders[-1][0]
        await run(state, "UPDATE sink.offsets SET last_id = %s", last_id)
        await state.commit()


asyncio.run(copy())
