"""Troubles of the store that concern some commands or timers do not hold up the others."""

import asyncio
import json
import sqlite3
import time
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from nsq_scheduler.engine.firing.full import FullFires
from nsq_scheduler.engine.intake import parking
from nsq_scheduler.engine.loop import AT_ONCE
from nsq_scheduler.engine.runs import worker
from nsq_scheduler.errors import Unavailable
from nsq_scheduler.model.runs.run import RunState
from nsq_scheduler.schedules import parse_time
from nsq_scheduler.store import nodes
from nsq_scheduler.store.tags import Tags
from tests.faults.tools import database_name
from tests.support.waiting import until_async

from .conftest import Node, running_node, start

HOUR = 3_600_000


@pytest.fixture
async def mysql_node(mysql_url):
    async with running_node(mysql_url, poll_every=100) as node:
        yield node


async def test_a_command_that_keeps_breaking_its_connection_is_rejected(mysql_node, monkeypatch):
    node = mysql_node
    monkeypatch.setattr(parking, "LEASE_MS", 10)
    real = node.engine.store.dialect.execute

    async def hang_up_on_poison(connection, statements):
        if any("INTO scheduler (" in each and b"poison".hex() in each for each in statements):
            node.engine.store.dialect.abort(connection)
        return await real(connection, statements)

    node.engine.store.dialect.execute = hang_up_on_poison
    names = ["a", "poison", "z"]
    messages = [node.stamped(start(n, {"after": 0}, reply_to="replies")) for n in names]

    async def is_taken():  # As nsqd would deliver them again.
        try:
            return await node.deliver(*messages)
        except Unavailable:
            return False

    def statuses():
        return {r["id"]: r["status"] for r in map(json.loads, node.published["replies"])}

    await until_async(is_taken)
    await until_async(lambda: len(statuses()) == 3, 30)
    assert statuses() == {"a": "applied", "poison": "rejected", "z": "applied"}
    await until_async(lambda: sorted(fire["id"] for fire in node.fires) == ["a", "z"])
    assert not node.engine.store.problem


async def test_no_insert_waits_for_one_that_is_uncommitted(mysql_node, mariadb, mysql_url):
    node = mysql_node

    def waited_ms():
        return int(mariadb.query("SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_time'")[0][1])

    await node.send(start("model", {"after": "1h"}))
    with mariadb.connect(database_name(mysql_url)) as admin:
        admin.query("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        admin.begin()
        admin.query(
            "INSERT INTO scheduler SELECT 1, 't1', lane, at, short_record, 0, NULL FROM scheduler"
        )
        before = waited_ms()
        await node.send(*(start(f"t{n}", {"after": 0}) for n in range(3)))
        retries = node.engine.store.retries
        await until_async(lambda: node.engine.store.retries > retries + 1 and len(node.fires) == 2)
        assert waited_ms() - before < 1000  # The shortest lock wait that MySQL has.
    await until_async(lambda: len(node.fires) == 3)


async def test_a_resume_is_walked_before_other_tags_and_beside_a_larger_one(node, monkeypatch):
    monkeypatch.setattr("nsq_scheduler.engine.upkeep.tag_walker.BATCH_TIMERS", 10)
    monkeypatch.setattr("nsq_scheduler.engine.upkeep.tag_walker.STEP_BATCHES", 8)
    walked, real = [], Tags.advance

    async def note(self, walks, last, now):
        walked.extend(walk.tag.decode() for walk in walks)
        await real(self, walks, last, now)

    monkeypatch.setattr(Tags, "advance", note)
    sizes = {"large": 95, "small": 15}
    await node.send(
        *(
            start(f"{t}{n}", {"after": 0}, tags=[t], paused=True)
            for t in sizes
            for n in range(sizes[t])
        )
    )
    cancels = [{"type": "cancel", "tag": f"other{n}"} for n in range(200)]
    await node.send(*cancels, *({"type": "resume", "tag": tag} for tag in sizes))
    await until_async(lambda: len(node.fires) == 110 and len(set(walked)) == 202)
    first_other = min(n for n, tag in enumerate(walked) if tag not in sizes)
    last = {tag: n for n, tag in enumerate(walked)}
    assert last["small"] < last["large"] < first_other


async def test_a_burst_needs_no_connection_but_the_one_kept_for_firing(mysql_node):
    node = mysql_node
    await node.start(poll_every=HOUR, scheduler_batch_size=10)
    await node.send(*(start(f"t{n}", {"after": "1h"}) for n in range(50)))
    await node.send(start("later", {"after": HOUR + 500}))
    store, release = node.engine.store, asyncio.Event()
    holders = [
        asyncio.create_task(store.transact(lambda _: release.wait()))
        for _ in range(store.shared_connections)
    ]
    await until_async(lambda: not store.has_free_connection)
    node.clock.advance(HOUR + 10)
    node.engine.firing.alarm.set()
    try:
        await until_async(lambda: len(node.fires) == 51, 5)
    finally:
        release.set()
        await asyncio.gather(*holders)


async def test_a_lock_on_the_whole_store_is_not_waited_for_once_for_each_command(tmp_path):
    node = Node(f"sqlite:///{tmp_path}/timers.db")
    await node.start(poll_every=HOUR)
    applier, parse = node.engine.intake._applier, node.engine.intake.parse
    requests = list(parse(*node.stamped([start(f"t{n}", {"after": 0}) for n in range(100)])))
    with closing(sqlite3.connect(tmp_path / "timers.db", check_same_thread=False)) as other:
        await asyncio.to_thread(other.execute, "BEGIN IMMEDIATE")
        left = await asyncio.wait_for(applier.try_all(requests), 30)
    await node.close()
    assert left == requests


async def test_a_command_by_tag_does_not_overtake_the_start_before_it(mysql_node):
    node = mysql_node
    for n in range(20):
        tagged = start(f"t{n}", {"after": "1h"}, tags=[f"tag{n}"])
        starting = asyncio.create_task(node.send(tagged))
        await until_async(lambda: node.engine.intake._writing or starting.done())  # noqa: B023
        cancel = {"type": "cancel", "tag": f"tag{n}", "reply_to": "replies"}
        assert (await node.send(cancel), await starting) == (["applied"], ["applied"])


async def test_a_caller_that_waits_does_not_wait_for_anothers_reply(node, monkeypatch):
    publisher, release = node.engine.publisher, asyncio.Event()
    publish = publisher.publish

    async def slowly(messages):
        await release.wait()
        return await publish(messages)

    monkeypatch.setattr(publisher, "publish", slowly)
    replied = asyncio.create_task(node.send(start("a", {"after": "1h"}, reply_to="replies")))
    try:
        for kind in ("pause", "resume", "pause", "resume", "cancel"):
            body = json.dumps({"type": kind, "id": "a"}).encode()
            await asyncio.wait_for(node.engine.intake.apply_now(body), 10)
    finally:
        release.set()
    await replied
    assert (await node.timer("a"))["state"] == "cancelled"


async def test_a_full_disk_does_not_send_a_batch_again(tmp_path):
    node = Node(f"sqlite:///{tmp_path}/timers.db")
    await node.start(events_topic="events")
    await node.send(*(start(f"t{n}", {"after": "1h"}) for n in range(100)))
    dialect, failures = node.engine.store.dialect, []
    real = dialect.execute

    async def fail_at_commit(connection, statements):
        """As SQLite does, which writes nothing until then."""
        has_published = any("INTO scheduler_outbox" in each for each in statements)
        if has_published and len(failures) < 2:
            failures.append(await real(connection, statements[:-1]))
            raise sqlite3.OperationalError("database or disk is full")
        return await real(connection, statements)

    async def all_done():
        with suppress(Unavailable):
            return await node.sql("SELECT id FROM scheduler WHERE lane = 0") == []

    dialect.execute = fail_at_commit
    node.clock.advance(HOUR + 10)
    node.engine.sweep.wake_all()
    try:
        await until_async(all_done)
    finally:
        await node.close()
    assert (len(failures), len(node.fires)) == (2, 100)


async def test_a_slow_backlog_asks_for_the_horizon_of_newer_timers(tmp_path, monkeypatch):
    monkeypatch.setattr("nsq_scheduler.bus.monitor.IDLE_READING_SECONDS", 3600)
    node, advance = Node(f"sqlite:///{tmp_path}/timers.db"), FullFires._advance
    await node.start(poll_every=HOUR)

    def has_ticked_meanwhile():
        ticks = [fire for fire in node.fires if fire["id"] == "tick"]
        return ticks and parse_time(ticks[-1]["due_at"]) > began_at + 500

    def slowly(self, row, *rest):
        if not has_ticked_meanwhile():
            time.sleep(0.02)
        advance(self, row, *rest)

    monkeypatch.setattr(FullFires, "_advance", slowly)
    began_at = node.clock.now()
    long_ago = {"next_at": began_at - HOUR}
    backlog = (start(f"old{n}", {"every": "1d"}, restore=long_ago) for n in range(500))
    try:
        await node.send(start("tick", {"every": 100, "misfire": "all"}), *backlog)
        await until_async(has_ticked_meanwhile, 60)
    finally:
        await node.close()
    ids = [fire["id"] for fire in node.fires]
    assert any(
        parse_time(fire["due_at"]) > began_at + 500
        for fire in node.fires[: ids.index("old499") if "old499" in ids else None]
    )


async def test_a_drain_waits_for_the_events_that_are_being_relayed(mysql_node, monkeypatch):
    node, has_begun = mysql_node, asyncio.Event()
    publish = node.engine.publisher.publish

    async def slowly(messages):
        has_begun.set()
        await asyncio.wait([draining], timeout=0.3)  # It must not end meanwhile.
        return await publish(messages)

    async def drain():
        await has_begun.wait()
        await node.advance()
        return len(node.published["events"])

    monkeypatch.setattr(node.engine.publisher, "publish", slowly)
    draining = asyncio.create_task(drain())
    await node.send(start("a", {"after": "1h"}, notify="events"))
    assert await draining == 1


async def test_after_a_pause_of_the_host_other_nodes_get_time_to_renew(tmp_path, monkeypatch):
    seconds = 0
    shifted = SimpleNamespace(monotonic=lambda: stopped_at + seconds)

    async def states_after(more_seconds):
        nonlocal seconds
        seconds += more_seconds
        await node.engine.worker.step(AT_ONCE)
        await until_async(lambda: not node.engine.worker._leases)
        return await node.sql("SELECT state FROM scheduler_runs")

    async with running_node(f"sqlite:///{tmp_path}/timers.db") as node:
        other = nodes.Node("other", "1", 1, seen_at=node.clock.now() + HOUR)
        await node.engine.store.transact(lambda session: session.nodes.beat(other))
        await node.start(run_lease="1h")
        elsewhere = {"type": "call", "name": "any", "node": {"role": "other"}}
        await node.send(start("a", {"after": 0}, action=elsewhere))
        await node.advance()
        stopped_at = time.monotonic()
        monkeypatch.setattr(worker, "time", shifted)
        await states_after(0)
        # As if the other node had leased it. A job that cannot be read counts as attempted.
        await node.sql(f"UPDATE scheduler_runs SET state = {RunState.RUNNING:d}, at = 1, job = x''")
        assert await states_after(3600) == [(RunState.RUNNING,)]
        assert await states_after(1300) == [(RunState.FAILED,)]
