"""A lock that someone else holds delays only the timers that it covers."""

import asyncio
import json
from functools import partial

import pytest

from nsq_scheduler.engine.intake import intake
from nsq_scheduler.engine.intake.applying import Applier
from nsq_scheduler.engine.upkeep.tag_walker import BATCH_TIMERS
from nsq_scheduler.errors import Contended
from nsq_scheduler.model.runs.filter import RunFilter, Span
from nsq_scheduler.store import tags
from nsq_scheduler.store.statements import text_of
from tests.actions.receiver import Receiver
from tests.faults.tools import database_name
from tests.support.waiting import until_async

from .conftest import running_node, start

HOUR = 3_600_000


@pytest.fixture
async def node(server_url):
    async with running_node(server_url, poll_every=100) as node:
        yield node


@pytest.fixture
def admin(node, database_server, server_url):
    """Runs a statement in a transaction that stays open until "ROLLBACK".

    It uses a thread, since it may wait for a transaction of the node, which needs this loop.
    """
    with database_server.connect(database_name(server_url)) as connection:
        run = connection.cursor().execute
        if server_url.startswith("mysql"):
            run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        run("BEGIN")
        yield partial(asyncio.to_thread, run)


def share_the_tag_lock(node):
    return text_of(tags._lock_shared, node.engine.store.tables)


def replies(node):
    return {(r["type"], r["id"]): r["status"] for r in map(json.loads, node.published["replies"])}


def fired(node):
    return sorted(fire["id"] for fire in node.fires)


async def parked(node):
    return (await node.sql("SELECT COUNT(*) FROM scheduler_parked"))[0][0]


async def test_a_parked_cancel_wins_and_holds_up_nothing_else(node, admin):
    await node.send(*(start(name, {"after": "1h"}) for name in ("a", "locked", "z")))
    await admin("SELECT id FROM scheduler WHERE id = 'locked' FOR UPDATE")
    await node.send(*({"type": "cancel", "id": n, "reply_to": "replies"} for n in ("locked", "z")))
    node.clock.advance(HOUR + 10)
    await until_async(
        lambda: fired(node) == ["a"] and replies(node) == {("cancel", "z"): "applied"}
    )

    # It outlasts the node that parked it, and the timer is free before the cancel is tried again.
    await node.start(poll_every=100)
    await node.sql(f"UPDATE scheduler_parked SET at = {node.clock.now() + HOUR}")
    await admin("ROLLBACK")
    await node.send(start("later", {"after": 0}))
    await until_async(lambda: "later" in fired(node))
    assert await node.advance(2 * HOUR) == []
    assert fired(node) == ["a", "later"]
    await until_async(lambda: replies(node).get(("cancel", "locked")) == "applied")


async def test_a_transaction_that_will_not_wait_still_skips_a_held_row(node, admin):
    await node.send(*(start(name, {"after": "1h"}) for name in ("free", "locked")))
    await admin("SELECT id FROM scheduler WHERE id = 'locked' FOR UPDATE")
    rows = await node.engine.store.transact(
        lambda session: session.timers.lock(["free", "locked"], skip_held=True), wait=False
    )
    assert "locked" not in rows and not node.engine.store.problem


async def test_firing_does_not_keep_locking_a_timer_that_waits_for_a_parked_command(node, admin):
    await node.start(poll_every=HOUR)
    await node.send(*(start(name, {"after": "1h"}) for name in ("a", "locked")))
    await admin("SELECT id FROM scheduler WHERE id = 'locked' FOR UPDATE")
    await node.send({"type": "cancel", "id": "locked"})
    await node.start(poll_every=HOUR)  # So that no try is under way.
    await node.sql(f"UPDATE scheduler_parked SET at = {node.clock.now() + 9 * HOUR}")
    await admin("ROLLBACK")
    node.clock.advance(HOUR + 10)
    node.engine.firing.alarm.set()
    await until_async(lambda: fired(node) == ["a"])
    assert await node.engine.firing.next_pass(0.2) is None


async def test_a_row_that_is_being_inserted_delays_only_its_own_start(node, admin):
    await node.send(start("model", {"after": "1h"}))
    columns = node.engine.store.tables.timers.columns.keys()
    values = ", ".join({"id": "'t7'", "serial": "1"}.get(name, name) for name in columns)
    await admin(f"INSERT INTO scheduler SELECT {values} FROM scheduler")
    await node.send(*(start(f"t{n}", {"after": 0}) for n in range(50)))
    await until_async(lambda: len(node.fires) == 49)
    await admin("ROLLBACK")
    await until_async(lambda: fired(node) == sorted(f"t{n}" for n in range(50)))


async def test_a_parked_cancel_by_tag_holds_back_that_tag(node, admin):
    await node.send(*(start(name, {"after": "1h"}, tags=[name]) for name in "ab"))
    await admin(share_the_tag_lock(node))
    await node.send({"type": "cancel", "tag": "a"})
    node.clock.advance(HOUR + 10)
    await until_async(lambda: fired(node))
    await admin("ROLLBACK")
    await node.advance()
    assert (fired(node), (await node.timer("a"))["state"]) == (["b"], "cancelled")


async def test_a_purge_does_not_take_the_tag_lock(node):
    store = node.engine.store

    async def purge(session):
        await session.tags.purge(node.clock.now(), 10)
        await store.transact(lambda other: other.tags.lock_shared(), wait=False)

    await store.transact(purge)
    assert store.retries == 0


async def test_a_caller_that_waits_is_told(node, admin):
    await node.send(start("locked", {"after": "1h"}))
    version = (await node.timer("locked"))["version"]
    await admin("SELECT id FROM scheduler WHERE id = 'locked' FOR UPDATE")
    apply_now = node.engine.intake.apply_now
    pause = {"type": "pause", "id": "locked", "if_version": version}
    assert [r.status for r in await apply_now(json.dumps(pause).encode())] == ["conflict"]
    with pytest.raises(Contended, match="the command is stored"):
        await apply_now(b'{"type": "cancel", "id": "locked"}')
    assert (await parked(node), node.engine.store.problem) == (1, None)
    await admin("ROLLBACK")
    assert await node.advance(HOUR + 10) == []
    assert (await node.timer("locked"))["state"] == "cancelled"


async def test_a_parked_cancel_stops_a_retry(node, admin):
    async def attempts():
        runs, _ = await node.engine.run_search.page(RunFilter(), Span(), 10)
        return {run.timer_id: (run.state.shown, run.attempts) for run in runs}

    async def reaches(wanted):
        return wanted.items() <= (await attempts()).items()

    await node.start(poll_every=100, http_allow="127.0.0.1")
    with Receiver() as receiver:
        action = receiver.endpoint(500, 500, 200).action(retry={"delay": "1h"})
        await node.send(*(start(n, {"after": 0}) | {"action": action} for n in ("locked", "other")))
        await until_async(lambda: reaches(dict.fromkeys(("locked", "other"), ("waiting", 1))))
        await admin("SELECT id FROM scheduler WHERE id = 'locked' FOR UPDATE")
        await node.send({"type": "cancel", "id": "locked"})
        node.clock.advance(2 * HOUR)
        await until_async(lambda: reaches({"other": ("succeeded", 2)}))
        await admin("ROLLBACK")
        await until_async(lambda: reaches({"locked": ("cancelled", 1)}))


async def test_a_locked_run_holds_up_no_other(node, admin, tmp_path):
    await node.start(task_modules="tests.engine.tasks", run_lease="2s")
    release = tmp_path / "release"

    def blocking(name):
        action = {"type": "call", "name": "block", "message": str(release)}
        return start(name, {"after": 0}, action=action)

    async def states():
        return {name: timer["state"] for name, timer in (await node.timers("ab")).items()}

    async def leased_until():
        return dict(await node.sql("SELECT id, at FROM scheduler_runs WHERE attempts = 1"))

    async def only_second_is_renewed():
        return (await leased_until())[second] > before[second]

    await node.send(blocking("a"))
    [first] = await until_async(leased_until)
    await admin(f"SELECT id FROM scheduler_runs WHERE id = {first} FOR UPDATE")
    await node.send(blocking("b"))

    async def both_began():
        return len(found := await leased_until()) == 2 and found

    before = await until_async(both_began)
    second = max(before)
    await until_async(only_second_is_renewed)
    release.touch()

    async def are(**wanted):
        return await states() == wanted

    await until_async(lambda: are(a="scheduled", b="done"))
    await admin("ROLLBACK")
    await until_async(lambda: are(a="done", b="done"))


async def test_a_parked_cancel_by_tag_holds_back_a_timer_that_has_since_left_the_tag(node, admin):
    await node.send(start("left", {"after": "1h"}, tags=["t"]), start("other", {"after": "1h"}))
    await admin(share_the_tag_lock(node))
    await node.send({"type": "cancel", "tag": "t"})
    await node.send({"type": "modify", "id": "left", "tags": ["u"]})
    node.clock.advance(HOUR + 10)
    await until_async(lambda: "other" in fired(node))
    await admin("ROLLBACK")
    await node.advance()
    assert (fired(node), (await node.timer("left"))["state"]) == (["other"], "cancelled")


async def test_an_update_that_is_said_to_be_stored_is_applied(node, admin):
    await node.send(start("locked", {"after": "1h"}))
    await admin("SELECT id FROM scheduler WHERE id = 'locked' FOR UPDATE")
    update = start("locked", {"after": "2h"}, if_exists="update")
    with pytest.raises(Contended, match="the command is stored"):
        await node.engine.intake.apply_now(json.dumps(update).encode())
    await admin("ROLLBACK")
    assert await node.advance(HOUR + 10) == []
    assert len(await node.advance(HOUR)) == 1


async def test_a_resume_by_tag_goes_past_a_held_timer_and_comes_back_for_it(node, admin):
    others = ["a", *(f"z{n:03}" for n in range(BATCH_TIMERS + 1))]
    names = sorted(["locked", *others])
    await node.send(*(start(name, {"after": 0}, tags=["t"], paused=True) for name in names))
    await admin("SELECT id FROM scheduler WHERE id = 'locked' FOR UPDATE")
    await node.send({"type": "resume", "tag": "t"})
    await until_async(lambda: fired(node) == others, 20)
    await node.start(poll_every=100)
    later = node.clock.now() + HOUR
    assert await node.engine.store.transact(lambda session: session.tags.purge(later, 10)) == 0
    await admin("ROLLBACK")
    await until_async(lambda: fired(node) == names)


async def test_a_lock_that_is_met_after_the_publish_sends_nothing_twice(node, admin, store_kind):
    lock, unlock = "LOCK TABLE scheduler_outbox IN SHARE MODE", "ROLLBACK"
    if store_kind == "mariadb":
        lock, unlock = "LOCK TABLES scheduler_outbox READ", "UNLOCK TABLES"
    await node.send(start("plain", {"after": "1h"}), start("told", {"after": "1h"}, notify="e"))
    await until_async(lambda: node.published["e"])
    await admin(lock)
    node.clock.advance(HOUR + 10)
    await until_async(lambda: "in the way" in node.engine.firing.liveness.error)
    await admin(unlock)
    await node.advance()
    assert fired(node) == ["plain", "told"]


async def test_a_batch_that_lost_a_race_is_applied_whole_and_none_of_it_parked(node, monkeypatch):
    by_id, sizes = Applier.by_id, []

    async def collide_once(self, tx, requests, hope_new):
        sizes.append(len(requests))
        if len(sizes) == 1:
            sql = tx.session.sql
            await sql.insert(sql.tables.nodes, [(b"same", 0, b"")] * 2)
        return await by_id(self, tx, requests, hope_new)

    monkeypatch.setattr(Applier, "by_id", collide_once)
    monkeypatch.setattr(intake, "PARK_AFTER_MS", -1)  # As behind a backlog.
    statuses = await node.send(*(start(f"t{n}", {"after": "1h"}) for n in range(400)))
    assert sizes == [400, 200, 200]
    assert set(statuses) == {"applied"}
