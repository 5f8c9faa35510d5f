"""Commands in through a command table, which is on the store's server."""

import random
import time
from contextlib import closing

from nsq_scheduler.store.command_table import SQL
from tests.chaos.sender import connect
from tests.support.waiting import until

from ..ours import TIMEOUT, compact
from ..workload import MS, Timer, collect, distant_timers, make_timers, now_ms

PICKUPS = 20
IDLE_SECONDS = 10


def table(system, count):
    """A command table: a backlog of starts, one to a row; then single rows; then none."""
    system.server.query("CREATE DATABASE shop")
    connection = connect(url := system.server.url("shop"))
    cursor = system.enter_context(closing(connection)).cursor()

    def insert(timers):
        rows = [(compact(system.start_command(timer)).decode(),) for timer in timers]
        cursor.executemany("INSERT INTO scheduler_commands (command) VALUES (%s)", rows)

    def is_empty():
        cursor.execute("SELECT MAX(id) FROM scheduler_commands")
        [(highest,)] = cursor.fetchall()
        connection.commit()
        return highest is None

    cursor.execute(SQL[url.partition(":")[0]].create.format(table="scheduler_commands"))
    connection.commit()
    system.daemon.stop()
    system.daemon.environment["COMMAND_TABLE"] = compact([{"url": url}]).decode()
    system.daemon.start()

    insert(distant_timers(count))
    connection.commit()
    began = time.perf_counter()
    until(is_empty, TIMEOUT)
    rate = count / (time.perf_counter() - began)
    system.expect_stored(count)

    system.listen(burst=False)
    timers = []
    for timer in make_timers(PICKUPS, now_ms()):
        time.sleep(random.uniform(0.1, 0.3))
        insert([timer])
        connection.commit()
        timers.append(Timer(timer.id, now_ms() - 1))
        system.fires(timers)
    slowest_ms = max(fire.received_ns - fire.due_ns for fire in collect(system, timers)) / MS
    return {
        "commands/s": rate,
        "commit to fire, most ms": slowest_ms,
        "idle % of a core": system.cpu_share(IDLE_SECONDS),
    }
