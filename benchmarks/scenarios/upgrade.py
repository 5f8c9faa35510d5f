"""The migration of a store that revision 0001 left. The size is how many timers it holds."""

import asyncio
import os
import subprocess
import sys
import time

import msgspec
import sqlalchemy as sa

from tests.store.old_store import load

from ..workload import MS, check, distant_timers


def migration(system, count):
    """`nsq-scheduler migrate`, with half the timers pending and half fired."""
    url = system.environment["SQL_URL"].replace("/scheduler", "/old").replace("timers.db", "old.db")
    asyncio.run(load(url))
    engine = sa.create_engine(url.replace("mysql:", "mysql+pymysql:"), poolclass=sa.NullPool)
    tables = sa.MetaData()
    tables.reflect(engine)
    for done in range(0, count, 10_000):
        timers, queue = zip(*map(_old_rows, distant_timers(min(10_000, count - done))), strict=True)
        with engine.begin() as connection:
            connection.execute(tables.tables["scheduler"].insert(), timers)
            connection.execute(tables.tables["scheduler_queue"].insert(), queue)

    began = time.perf_counter()
    command = [sys.executable, "-m", "nsq_scheduler", "migrate"]
    with subprocess.Popen(command, env={"SQL_URL": url}, stdout=subprocess.DEVNULL) as process:
        peak_kb = 0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak_kb = max(peak_kb, _peak_kb(process.pid))
            time.sleep(0.1)
    seconds = time.perf_counter() - began
    with engine.connect() as connection:
        stored = connection.scalar(sa.text("SELECT scheduled + done FROM scheduler_counts"))
    check(ended[1] == 0 and stored >= count, f"{stored} of {count} timers were migrated")
    return {"seconds": seconds, "its CPU s": sum(ended[2][:2]), "peak MB": peak_kb / 1000}


def migration_sqlite(system, count):
    """The same on SQLite."""
    return migration(system, count)


def _peak_kb(pid):
    with open(f"/proc/{pid}/status") as status:
        return next((int(line.split()[1]) for line in status if line.startswith("VmHWM")), 0)


def _old_rows(timer):
    key, at = timer.id.encode(), timer.due_ms
    start = {
        "stamp": [at - 1000, (at - 1000) * MS, b"0" * 16, 0],
        "schedule": {"at": at},
        "action": '{"type":"publish","topic":"fires","message":""}',
        "payload": timer.payload().encode(),
    }
    record = msgspec.msgpack.encode({"id": timer.id, "start": start, "next_at": at})
    lane, fired_at = (3, at) if at % 2 else (0, 0)
    return (
        {"id": key, "lane": 0, "at": at, "record": record},
        {"id": key, "lane": lane, "at": at, "fired_at": fired_at},
    )
