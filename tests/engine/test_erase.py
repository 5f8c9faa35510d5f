"""After an erase, no table has the erased text. Nor is anything kept past its retention."""

import asyncio
import itertools
import random
from collections import Counter
from functools import partial
from pathlib import Path

import msgspec
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from nsq_scheduler.bus.publisher import Refusal
from nsq_scheduler.engine import erasing
from nsq_scheduler.model.ordering.instruction import Author, Instruction
from nsq_scheduler.model.ordering.journal import MAX_RECENT
from nsq_scheduler.model.ordering.stamp import Stamp
from nsq_scheduler.model.timers import merge, record, tag_commands
from nsq_scheduler.model.timers.timer import Timer
from nsq_scheduler.schedules import Schedule
from nsq_scheduler.store.watch.marks import MarkSet

from .conftest import Node, start

SECRET = "ada-lovelace"
HOUR = 3_600_000


@pytest.fixture
async def node(sql_url):
    node = Node(sql_url)
    await node.start(http_allow="127.0.0.1", keep_finished="2h")
    yield node
    await node.close()


@pytest.fixture
async def partner():
    """Answers with the status that the path begins with, and quotes the request."""
    release = asyncio.Event()

    async def answer(request):
        body = await request.read()
        if "slow" in request.path:
            await release.wait()
        status = int(request.path.split("/")[1])
        return web.Response(status=status, body=body, headers={"Retry-After": "9000"})

    async with RawTestServer(answer, host="127.0.0.1") as server:
        server.release = release
        yield server
        release.set()


def webhook(partner, path, text=SECRET, **fields):
    url = str(partner.make_url(f"/{path}/{text}"))
    return {"type": "http", "url": url, "headers": {"Name": text}, "message": text} | fields


def publish(message):
    return {"type": "publish", "topic": "elsewhere", "message": message}


async def tables_with(node, text):
    found = set()
    for name in node.engine.store.tables.metadata.tables:
        cells = itertools.chain(*await node.sql(f"SELECT * FROM {name}"))
        if any(isinstance(cell, bytes) and text.encode() in cell for cell in cells):
            found.add(name.removeprefix(node.engine.settings.sql_table))
    return found


def files_with(sql_url, text):
    path = Path(sql_url.removeprefix("sqlite:///"))
    files = path.parent.glob(f"{path.name}*") if sql_url.startswith("sqlite") else ()
    return [file.name for file in files if text.encode() in file.read_bytes()]


async def eventually(node, condition):
    async with asyncio.timeout(30):
        while not await condition():
            node.engine.sweep.wake_all()
            await asyncio.sleep(0.01)


async def until_erased(node, tag):
    async def is_done():
        return not await node.engine.store.transact(lambda s: s.erasure.is_under_way(tag))

    await eventually(node, is_done)


async def runs(node):
    found = await node.sql(f"SELECT timer_id FROM {node.engine.settings.sql_table}_runs")
    return Counter(key.decode() for (key,) in found)


@pytest.mark.parametrize("by", ["id", "tag"])
async def test_no_table_or_file_has_the_erased_text(node, sql_url, partner, by, monkeypatch):
    monkeypatch.setattr(erasing, "BATCH_RUNS", 4)
    real_publish = node.engine.publisher.publish

    async def refuse_for_now(messages):
        await real_publish({t: bodies for t, bodies in messages.items() if t == "out"})
        refused = [(t, i) for t in messages if t != "out" for i in range(len(messages[t]))]
        return [Refusal(topic, index, "full", True) for topic, index in refused]

    monkeypatch.setattr(node.engine.publisher, "publish", refuse_for_now)
    now, later = {"after": 0}, {"after": "1h"}
    timers = {
        "plain": (later, publish(SECRET), {}),
        "fired": (now, publish(SECRET), {"reply_to": "replies"}),
        "cancelled": (later, publish(SECRET), {}),
        "long": (later, publish(SECRET * 2000), {}),
        "full": ({"every": "1h"}, publish(SECRET), {"note": SECRET}),
        "succeeded": (now, webhook(partner, 200), {}),
        "failed": ({"every": "1h"}, webhook(partner, 400), {"notify": "events"}),
        "held": (now, webhook(partner, 429, limit={"key": SECRET, "concurrency": 1}), {}),
    }
    tags, signed = ["customer", f"name:{SECRET}"], {"by": SECRET, "reason": SECRET}
    await node.send(
        *(start(name, s, action=a, tags=tags, **signed, **o) for name, (s, a, o) in timers.items()),
        *(start(f"other-{n}", later, action=publish("x" * n)) for n in range(300)),
        start("spared", now, action=webhook(partner, 400, "babbage")),
    )
    await node.send({"type": "cancel", "id": "cancelled", **signed})
    await node.send(
        *({"type": "modify", "id": "full", "note": f"{SECRET} {n}", **signed} for n in range(45)),
        *({"type": "trigger", "id": "failed", "key": f"{SECRET} {n}"} for n in range(6)),
    )
    await node.advance()
    if by == "tag":
        await node.send({"type": "pause", "tag": "customer", **signed})
    assert await tables_with(node, SECRET) >= {
        *("", "_long_records", "_history", "_tags", "_runs", "_run_wakeups", "_outbox")
    }

    subjects = [{"id": name} for name in timers] if by == "id" else [{"tag": "customer"}]
    statuses = await node.send(*({"type": "erase", **each, **signed} for each in subjects))
    assert set(statuses) == {"applied"}
    assert not any((await node.timers(list(timers))).values())
    if by == "tag":
        await until_erased(node, "customer")
    else:

        async def is_done():
            return not await node.engine.store.transact(lambda s: s.tags.skipped(b"", 1))

        await eventually(node, is_done)
    assert await tables_with(node, SECRET) == set()
    assert files_with(sql_url, SECRET) == []
    assert await tables_with(node, "babbage") >= {"", "_runs", "_outbox"}
    assert await tables_with(node, "timer:cancelled") == {"_outbox"}
    counts = await node.engine.store.transact(lambda session: session.counts.read())
    assert +Counter(counts) == {"scheduled": 300, "failed": 1}


@pytest.mark.parametrize("subject", ["id", "tag"])
async def test_it_ends_the_same_in_any_order_of_arrival(node, subject):
    cases = list(enumerate(itertools.permutations(range(4))))
    names = [f"t{number}" for number, _ in cases]
    sent = []
    for make in (
        lambda n: start(n, {"after": "1s"}, action=publish(SECRET), tags=[n], reason=SECRET),
        lambda n: {"type": "modify", "id": n, "note": SECRET},
        lambda n: {"type": "erase", subject: n},
        lambda n: start(n, {"after": "1h"}, tags=[n]),
    ):
        sent.append([node.stamped(make(name)) for name in names])
        node.clock.advance(2)
    for step in range(4):
        await node.deliver(*(sent[order[step]][number] for number, order in cases))
    assert set(await node.deliver(*sent[0])) == {"stale"}
    for name in names:
        await until_erased(node, name)
    assert await tables_with(node, SECRET) == set()
    assert sorted(fire["id"] for fire in await node.advance(HOUR)) == sorted(names)


@pytest.mark.parametrize("by_tag", [False, True])
def test_shuffled_commands_leave_only_what_came_after_the_erase(by_tag):
    chance = random.Random(1)
    for _ in range(1500):
        count = chance.choice([3, 6, 10, 25])
        cut, commands = chance.randrange(1, count), []
        for number in range(count):
            received = 1000 + number + chance.choice([0, 0, chance.randrange(30)])  # A `sent_at`.
            stamp = Stamp(1000 + number, received * 10**6, b"", 0)
            text = f"{SECRET if number < cut else 'later'} {number}"
            kind = chance.choice(["start", "keep", "modify", "modify", "cancel"])
            kind = kind if number else "start"
            new = Instruction(stamp, kind, author=Author(reason=text))
            if number == cut:
                new = Instruction(stamp, "erase", tag="t" * by_tag)
            elif kind == "modify" and chance.random() < 0.5:
                new.paused = chance.random() < 0.5
            elif kind != "cancel":
                new.action, new.payload, new.note, new.tags = "{}", text.encode(), text, ("t",)
                new.schedule = None if kind == "modify" else Schedule(every=HOUR + number)
            commands.append(new)
        timer, expected, of_tag = Timer("a"), Timer("a"), []
        for each in commands[cut + 1 :]:
            merge.apply(expected, msgspec.structs.replace(each))
        for each in chance.sample(commands, count):
            if each.tag:
                tag_commands.add(of_tag, each)
            else:
                merge.apply(timer, msgspec.structs.replace(each))
            tag_commands.obey(timer, {"t": of_tag})
            timer = record.decode("a", record.encode(timer))
        assert SECRET.encode() not in record.encode(timer)
        assert timer.live == expected.live
        if timer.live and count < 12:
            assert (timer.payload, timer.note) == (expected.payload, expected.note)


async def test_a_parked_start_does_not_bring_it_back(node):
    message = node.stamped(start("a", {"after": "1h"}, action=publish(SECRET)))
    assert await node.send({"type": "erase", "id": "a"}) == ["not_found"]
    parked, at = list(node.engine.intake.parse(*message)), node.clock.now() + 1000
    await node.engine.store.transact(lambda session: session.parked.add(parked, at))
    node.clock.advance(1000)

    async def is_gone():
        return not await tables_with(node, SECRET)

    await eventually(node, is_gone)
    assert await node.timer("a") is None


async def test_a_late_erase_spares_the_runs_of_a_later_start(node, partner):
    await node.send(start("a", {"after": 0}, action=webhook(partner, 400)))
    await node.advance(5)
    erase = node.stamped({"type": "erase", "id": "a"})
    node.clock.advance(5)
    await node.send(start("a", {"after": 0}, action=webhook(partner, 400, "babbage")))
    await node.advance(5)
    assert await runs(node) == {"a": 2}
    assert await node.deliver(erase) == ["applied"]
    assert await tables_with(node, SECRET) == set()
    assert (await runs(node), (await node.timer("a"))["state"]) == ({"a": 1}, "failed")


async def test_a_late_erase_takes_the_runs_from_before_a_keep_had_effect(node, partner):
    await node.send(start("a", {"after": "1s"}, action=webhook(partner, 400)))
    node.clock.advance(5)
    erase = node.stamped({"type": "erase", "id": "a"})
    node.clock.advance(5)
    assert await node.send(start("a", {"after": "1h"}, if_exists="keep")) == ["unchanged"]
    await node.advance(2000)
    assert await node.deliver(erase) == ["applied"]
    assert await tables_with(node, SECRET) == set()
    assert [fire["id"] for fire in await node.advance(HOUR)] == ["a"]


@pytest.mark.parametrize(("modifies", "kept"), [(8, 9), (30, MAX_RECENT)])
async def test_a_late_erase_spares_the_history_that_is_known_to_be_later(node, modifies, kept):
    async def start_and_modify(text, count):
        await node.send(start("a", {"after": "1h"}, note=text, reason=text))
        for number in range(count):
            node.clock.advance(2)
            await node.send({"type": "modify", "id": "a", "note": f"{number}", "reason": text})
        node.clock.advance(5)

    async def reasons(session):
        timer = (await session.timers.lock(["a"]))["a"].timer
        commands, _ = await session.history.read(timer, node.clock.now())
        return [each.author.reason for _, each in commands]

    await start_and_modify(SECRET, 14)
    earlier = {"id": "a", "sent_at": node.clock.now() - 2, "by": SECRET, "reason": SECRET}
    erase = node.stamped({"type": "erase", "id": "a"})
    node.clock.advance(5)
    await start_and_modify("babbage", modifies)
    await node.send(earlier | {"type": "pause"}, earlier | {"type": "trigger"})
    assert await node.deliver(erase) == ["applied"]
    assert await tables_with(node, SECRET) == set()
    assert await node.engine.store.transact(reasons) == ["babbage"] * kept


async def test_the_answer_to_an_attempt_under_way_is_not_stored(node, partner):
    await node.send(start("a", {"after": 0}, action=webhook(partner, "400/slow")))
    await eventually(node, partial(is_attempting, node))
    await node.send({"type": "erase", "id": "a"})
    partner.release.set()
    await node.advance()
    assert await tables_with(node, SECRET) == set()
    assert not node.published[node.engine.settings.failed_topic]


async def is_attempting(node):
    found = await node.engine.store.transact(lambda session: session.runs.open_runs(["a"]))
    return any(run.attempts for run in found["a"])


async def test_runs_tombstones_and_watched_keys_go_after_keep_finished(node, partner):
    await node.send(
        start(SECRET, {"after": 0}, action=webhook(partner, 400)),
        start("kept", {"after": 0}, action=webhook(partner, 400, "babbage")),
        {"type": "erase", "id": f"{SECRET}-2"},
        {"type": "erase", "tag": SECRET},
    )
    await node.advance()
    await node.send({"type": "cancel", "id": SECRET})

    async def fire_a_row(session):
        await session.marks.lease(MarkSet(1, None, 0), b"{}", 0)
        await session.marks.add_recent(1, [(SECRET, 0, 0, node.clock.now())])

    await node.engine.store.transact(fire_a_row)
    await until_erased(node, SECRET)
    assert await tables_with(node, SECRET) == {"", "_runs", "_tag_orders", "_watches"}
    await node.advance(3 * HOUR)

    async def is_gone():
        return not await tables_with(node, SECRET)

    await eventually(node, is_gone)
    assert await runs(node) == {"kept": 1}
