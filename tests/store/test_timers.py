"""What the store promises for timers, on each dialect."""

import random
from collections import Counter
from unittest.mock import AsyncMock

import pytest
from structlog.testing import capture_logs

from nsq_scheduler.engine.upkeep.purger import Purger
from nsq_scheduler.errors import Unavailable
from nsq_scheduler.model.timers.record import FORMAT, NewerRecord, encode
from nsq_scheduler.settings import Settings
from nsq_scheduler.store.store import Store
from nsq_scheduler.store.timers import records
from nsq_scheduler.store.timers.purge import PurgeCursor
from tests.engine.conftest import sql, start
from tests.model import helpers as command
from tests.model.helpers import T0

from .conftest import DAY

NEVER = 2**60


async def change(store, ids, work):
    async def attempt(session):
        rows = await session.timers.lock(ids)
        for row in rows.values():
            work(row.timer)
        await session.timers.save(rows.values())

    await store.transact(attempt)


async def put(store, *ids, after="1s", **parts):
    await change(store, ids, lambda timer: command.start(timer, 0, {"after": after}, **parts))


async def read(store, name):
    return (await store.transact(lambda session: session.timers.read([name])))[name].timer


async def claimed(store, after=(0, 0), limit=100):
    async def claim(session):
        stored, cursor = await session.timers.claim(after, NEVER, limit)
        rows, _ = await session.timers.as_full(stored, lock_tags=True)
        return [row.timer.id for row in rows], cursor

    return await store.transact(claim)


async def purge(store, before):
    cursor = PurgeCursor()
    while await store.transact(lambda session: session.purge.timers(before, 3, cursor)):
        pass


async def history(store, name, now):
    timer = await read(store, name)
    return await store.transact(lambda session: session.history.read(timer, now))


async def test_claims_go_by_due_time_then_arrival_and_on_from_where_they_stopped(store):
    await put(store, "z", "y", "x", after="2s")
    await put(store, "é'\\", after="1s")
    await put(store, "paused", paused=True)
    first, go_on_from = await claimed(store, limit=2)
    assert first == ["é'\\", "z"]
    assert await claimed(store, go_on_from) == (["y", "x"], None)


@pytest.mark.parametrize("schedule", [{"after": "1h"}, {"every": "1h"}])
async def test_a_record_may_grow_long_and_shrink_again(store, schedule):
    for second, size in enumerate([10, 2000, 2000, 20_000, 30_000, 1000, 999, 10]):
        payload = b"%d" % second * size

        def restart(timer, second=second, payload=payload):
            command.start(timer, second, schedule)
            timer.definition.payload = payload

        await change(store, ["a"], restart)
        assert (await read(store, "a")).payload == payload
    assert await sql(store, "SELECT long_bytes FROM scheduler") == [(None,)]
    assert await sql(store, "SELECT serial FROM scheduler_long_records") == []


async def test_a_fire_does_not_write_a_large_payload_again(node):
    dialect, text, sent = node.engine.store.dialect, "x" * 5000, []
    action = {"type": "publish", "topic": "large", "text": text}
    await node.send(start("a", {"every": "1h"}, action=action))
    execute = dialect.execute

    async def record(connection, statements):
        sent.extend(statements)
        return await execute(connection, statements)

    dialect.execute = record
    for _ in range(3):
        await node.advance(DAY // 24 + 10)
    assert node.published["large"] == [text.encode()] * 3
    assert not [each for each in sent if text.encode().hex() in each]

    await node.send({"type": "cancel", "id": "a"})
    await node.until_purged("scheduler_long_records")


async def test_long_records_are_purged_in_one_series(store, monkeypatch):
    monkeypatch.setattr(records, "BATCH_BYTES", 1)
    for second, name in enumerate("abcde"):
        await put(store, name, note="x" * 10_000, tags=("t",) * (name != "c"))
        await change(store, [name], lambda timer, at=second + 1: command.cancel(timer, at))
    await purge(store, T0 + 100_000)
    assert await sql(store, "SELECT id FROM scheduler") == []
    assert await sql(store, "SELECT serial FROM scheduler_long_records") == []


async def test_short_timers_are_claimed_past_long_ones_that_do_not_fit(store, monkeypatch):
    monkeypatch.setattr(records, "BATCH_BYTES", 15_000)
    await put(store, "l1", "l2", "l3", note="x" * 10_000)
    await put(store, "short")
    assert (await claimed(store))[0] == ["l1", "l2", "short"]


async def test_a_lock_that_skips_tells_a_held_timer_from_a_new_one(mysql_url):
    store = Store(Settings(sql_url=mysql_url))
    await store.open()
    await put(store, "held", "free")

    async def hold(session):
        await session.timers.lock(["held"])
        ids = ["held", "free", "new"]
        rows = await store.transact(lambda other: other.timers.lock(ids, True))
        return {name: row.timer.live for name, row in rows.items()}, await claimed(store)

    try:
        assert await store.transact(hold) == ({"free": True, "new": False}, (["free"], None))
    finally:
        await store.close()


async def test_counts_stay_exact_through_commands_fires_and_purges(node, monkeypatch):
    # The node's own purge could commit between the two reads below, or fold at the same time.
    monkeypatch.setattr(Purger, "step", AsyncMock(return_value=None))
    await node.start()
    chance, ids = random.Random(1), [f"t{n}" for n in range(30)]
    schedules = [{"after": "1m"}, {"after": "3d"}, {"every": "1d", "max_runs": 2}]
    for _ in range(12):
        commands = [
            start(name, chance.choice(schedules), tags=[name[-1]] * chance.randrange(2))
            if (kind := chance.choice(["start", "start", "cancel", "pause", "resume"])) == "start"
            else {"type": kind, "id": name}
            for name in chance.choices(ids, k=20)
        ]
        await node.send(*commands)
        await node.advance(chance.choice([10, 100_000, 4 * DAY]))
        await purge(node.engine.store, node.clock.now() - 7 * DAY)

        async def both(session):
            return await session.counts.read(), await session.timers.read(ids)

        counts, rows = await node.engine.store.transact(both)
        assert +Counter(counts) == Counter(filter(None, (row.timer.state for row in rows.values())))
    await node.engine.store.transact(lambda session: session.counts.fold())
    assert len(await node.sql("SELECT id FROM scheduler_counts")) == 1


async def test_a_tag_is_counted_by_state(store):
    await put(store, "a", "b", tags=("t",))
    await put(store, "c", tags=("t",), paused=True)
    await put(store, "d", tags=("u",))
    counts, rest = await store.transact(lambda session: session.search.count(None, 9, "t", ""))
    assert (+counts, rest) == ({"scheduled": 2, "paused": 1}, None)


async def test_a_purge_takes_tags_and_history_along_and_spares_the_rest(store):
    await put(store, *"abcde", "live", "recent")
    await put(store, "tagged", "tagged live", tags=("t",))
    await change(store, ["a"], lambda t: [command.modify(t, n, note=str(n)) for n in range(1, 50)])
    await change(store, [*"abcde", "tagged", "unknown"], lambda timer: command.cancel(timer, 60))
    await change(store, ["recent"], lambda timer: command.cancel(timer, 200))
    assert await sql(store, "SELECT DISTINCT id FROM scheduler_history") == [(b"a",)]

    await purge(store, T0 + 100_000)
    left = await sql(store, "SELECT id FROM scheduler ORDER BY id")
    assert left == [(b"live",), (b"recent",), (b"tagged live",)]
    assert await sql(store, "SELECT id FROM scheduler_tags") == [(b"tagged live",)]
    assert await sql(store, "SELECT id FROM scheduler_history") == []


async def fire_every(store, seconds, times):
    schedule = {"every": f"{seconds}s", "misfire": "all"}
    await change(store, ["a"], lambda timer: command.start(timer, 0, schedule))
    for first in range(1, times + 1, 35):
        due = [seconds * n for n in range(first, min(first + 35, times + 1))]
        await change(store, ["a"], lambda timer, due=due: [command.fire(timer, at) for at in due])
    return T0 + seconds * times * 1000


async def test_history_keeps_the_last_thousand_and_fires_push_out_no_command(store):
    now = await fire_every(store, 1, 1234)
    commands, fires = await history(store, "a", now)
    assert [entry.kind for _, entry in commands] == ["started"]
    assert [(n, e.due_at) for n, e in fires] == [(n, T0 + (n + 1) * 1000) for n in range(234, 1234)]
    assert await sql(store, "SELECT COUNT(*) FROM scheduler_history") == [(50,)]
    assert len(encode(await read(store, "a"))) < 1000


async def test_history_ends_at_keep_finished_except_for_the_last_twenty(store):
    now = await fire_every(store, 1800, 300)
    assert [n for n, _ in (await history(store, "a", now))[1]] == list(range(251, 300))
    assert [n for n, _ in (await history(store, "a", now + 9 * DAY))[1]] == list(range(280, 300))
    assert (await sql(store, "SELECT COUNT(*) FROM scheduler_history"))[0][0] <= 5


NEWER = bytes([FORMAT + 1]) + b"unknown fields"


async def test_a_timer_of_a_newer_release_is_left_untouched(node):
    await node.send(*(start(name, {"after": "1h"}) for name in ("newer", "newer over", "ours")))
    await node.send({"type": "cancel", "id": "newer over"})
    await node.sql(f"UPDATE scheduler SET short_record = x'{NEWER.hex()}' WHERE id < x'6f'")
    stored = "SELECT * FROM scheduler WHERE id < x'6f' ORDER BY id"
    before, store = await node.sql(stored), node.engine.store

    assert [fire["id"] for fire in await node.advance(8 * DAY)] == ["ours"]
    await purge(store, NEVER)
    with capture_logs() as logged:
        await node.send({"type": "cancel", "id": "newer"})
    assert await store.transact(lambda session: session.timers.lock(["newer"])) == {}
    assert await store.transact(lambda s: s.timers.overdue_and_newer(NEVER)) == ["newer"]
    with pytest.raises(Unavailable, match="a newer release stored the timer 'newer'"):
        await node.timer("newer")
    assert await node.sql(stored) == before
    assert await node.sql("SELECT subject FROM scheduler_parked") == [(b"newer",)]
    assert "timers left for a newer release" in [entry["event"] for entry in logged]


async def test_a_tag_command_of_a_newer_release_holds_back_its_timers(store):
    await put(store, "tagged", tags=("t",))
    await put(store, "plain")
    await sql(
        store, f"INSERT INTO scheduler_tag_orders VALUES (x'74', 0, 0, x'', x'{NEWER.hex()}')"
    )
    assert await claimed(store) == (["plain"], None)
    with pytest.raises(NewerRecord):
        await store.transact(lambda session: session.tags.commands(["t"]))
