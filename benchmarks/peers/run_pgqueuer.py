import asyncio
import os
import time
from datetime import timedelta

import asyncpg
import uvloop
from pgqueuer import Queries, QueueManager

from .program import main, ready, record

BATCH, CONNECTIONS = 1000, 2


async def start(url, rows):
    connections = [await asyncpg.connect(url) for _ in range(CONNECTIONS)]
    await Queries.from_asyncpg_connection(connections[0]).install()
    batches = iter(
        [list(zip(*rows[at : at + BATCH], strict=True)) for at in range(0, len(rows), BATCH)]
    )

    async def enqueue(queries):
        for ids, due_times, payloads in batches:
            now_ms = time.time() * 1000
            await queries.enqueue(
                ["fire"] * len(ids),
                [payload.encode() for payload in payloads],
                [0] * len(ids),
                execute_after=[timedelta(milliseconds=due - now_ms) for due in due_times],
                dedupe_key=list(ids) if os.environ["DEDUPE"] else None,
            )

    began = time.perf_counter()
    await asyncio.gather(*(enqueue(Queries.from_asyncpg_connection(c)) for c in connections))
    seconds = time.perf_counter() - began
    await connections[0].execute("ANALYZE")  # Or it would plan its dequeues for an empty table.
    return seconds


async def work(url, burst):
    manager = QueueManager(Queries.from_asyncpg_connection(await asyncpg.connect(url)))
    manager.min_dequeue_poll_interval = timedelta(milliseconds=1)

    @manager.entrypoint("fire")
    async def fire(job):
        # pgqueuer takes a delay, not a time, so it is judged by the due time that it stored.
        record(job.payload[7:39].decode(), int(job.execute_after.timestamp() * 1e9))

    ready()
    await manager.run(batch_size=5000 if burst else 10)


main(
    lambda url, rows: uvloop.run(start(url, rows)), lambda url, burst: uvloop.run(work(url, burst))
)
