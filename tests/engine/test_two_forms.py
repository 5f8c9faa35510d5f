"""Plain timers take a shorter road. Nothing that a user can see may show which road was taken."""

import json
import random
from collections import Counter
from contextlib import AsyncExitStack

import msgspec
import pytest

from nsq_scheduler.engine.clock import Clock
from nsq_scheduler.model.commands import parser
from nsq_scheduler.model.timers.record import decode_plain
from nsq_scheduler.schedules import format_time

from .conftest import Node

MS = 1_000_000
HOUR = 3_600_000


class StoppedClock(Clock):
    """So that both nodes record the same times."""

    def __init__(self, now):
        super().__init__()
        self._start_ns = now * MS

    def now(self):
        return self.latest_ns() // MS

    def latest_ns(self):
        return self._start_ns + self.shift_ns

    def seconds_until(self, moment):
        return (moment - self.now()) / 1000


def make_command(chance, name, now):
    kind = chance.choices(["start", "cancel", "other"], [12, 4, 1])[0]
    command = {"type": kind, "id": name, "reply_to": "replies"}
    for field, value in [("by", "ada"), ("reason", "é"), ("ref", [1]), ("sent_at", now - 1500)]:
        if chance.random() < 0.1:
            command[field] = value
    if chance.random() < 0.3:
        parent = f"00-{chance.getrandbits(128):032x}-00f067aa0ba902b7-01"
        command |= {"traceparent": chance.choice([parent] * 4 + ["bad"]), "tracestate": "a=1"}
    tags = [f"tag-{int(name[1:]) % 20}"] * (int(name[1:]) % 3)
    if kind == "other":
        return chance.choice(
            [
                command | {"type": chance.choice(["pause", "resume", "trigger", "erase"])},
                command | {"type": "modify", "schedule": {"after": "3s"}},
                command | {"type": "modify", "tags": ["moved"]},
                {"type": chance.choice(["cancel", "pause", "resume"]), "tag": (tags or ["x"])[0]},
            ]
        )
    if kind == "start":
        at = now // 4000 * 4000 + chance.choice([-4000, 4000, 8000, HOUR])
        command["schedule"] = chance.choice(
            [{"after": "2s"}, {"after": 9000}, {"at": at}, {"at": format_time(at)}, {"after": "1h"}]
        )
        payload = {"n": chance.choice([1, 1, 1, "ü", "x" * 9000])}
        command["action"] = {"type": "publish", "topic": "out", "message": payload}
        command["action"] |= {"meta_path": "m"} if chance.random() < 0.9 else {}
        command |= {"tags": tags} if tags and chance.random() < 0.95 else {}
        command |= {"paused": False} if chance.random() < 0.05 else {}
    return command


def make_rounds(seed, start):
    """Each is a batch of messages, some late and some repeated, and a wait after it."""
    chance, now, sent = random.Random(seed), start, []
    for number in range(30):
        # New ids, ids that live for a few rounds, and a few that are reset time and again.
        names = [f"t{chance.randrange(number * 25, number * 25 + 80)}" for _ in range(45)]
        messages = []
        for place, name in enumerate([*names, "t9000", "t9001"]):
            command = make_command(chance, name, now)
            received_ns = (now - chance.choice([0] * 9 + [2500])) * MS - 999_000 + place
            messages.append((json.dumps(command).encode(), received_ns, b"%d" % len(sent)))
            sent.append(messages[-1])
        if number % 2:  # The next round may bring commands that were sent before this one.
            command = {"type": "cancel", "tag": f"tag-{chance.randrange(20)}"}
            command |= {"by": "ada"} if chance.random() < 0.5 else {}
            messages.append((json.dumps(command).encode(), now * MS - 1, b"tag"))
        yield messages + chance.sample(sent, 2), 1000
        now += 1000
    yield [], 2 * HOUR


async def all_that_shows(node):
    table = node.engine.settings.sql_table
    rows = await node.sql(f"SELECT id, lane, at, short_record FROM {table}")
    ids = sorted(row[0].decode() for row in rows)

    async def histories(session):
        found = await session.timers.read(ids)
        return {n: await session.history.read(r.timer, node.clock.now()) for n, r in found.items()}

    return {
        "timers": await node.timers(ids),
        "history": msgspec.to_builtins(await node.engine.store.transact(histories)),
        "counts": await node.engine.store.transact(lambda session: session.counts.read()),
        "tags": sorted(await node.sql(f"SELECT * FROM {table}_tags")),
        "due": {row[0]: row[2] for row in rows if row[1] == 0},
        **{topic: Counter(node.published[topic]) for topic in ("out", "replies", "events")},
    }, [plain for row in rows if (plain := decode_plain(row[3]))]


async def play(node, rounds):
    for messages, wait in rounds:
        intake = node.engine.intake
        # Nothing fires meanwhile, as on the bus, so it does not matter how a batch is divided.
        await intake.apply([each for m in messages for each in intake.parse(*m)], sent_at=1)
        node.engine.sweep.wake_all()
        while await node.engine.store.transact(lambda session: session.tags.is_walking()):
            pass
        await node.engine.drain(node.clock.now())
        node.clock.advance(wait)
        await node.engine.drain(node.clock.now())
    return await all_that_shows(node)


@pytest.mark.parametrize(("store_kind", "seed"), [("sqlite", 1), ("mariadb", 2), ("postgresql", 2)])
async def test_plain_timers_behave_as_full_ones(sql_url, seed, monkeypatch):
    start = Clock().now() // 4000 * 4000
    rounds, outcomes = list(make_rounds(seed, start)), []
    for table in ("with_plain", "only_full"):
        async with AsyncExitStack() as stack:
            node = Node(sql_url, StoppedClock(start))
            await node.start(events_topic="events", poll_every=HOUR, sql_table=table)
            stack.push_async_callback(node.close)
            outcomes.append(await play(node, rounds))
        monkeypatch.setattr(parser, "plain_of", lambda *_: None)
        monkeypatch.setattr(parser, "read_common", lambda *_: None)

    (shown, plain), (expected, none) = outcomes
    for part in expected:
        assert shown[part] == expected[part], part
    assert not none
    assert sum(not (each.cancel or each.superseded) for each in plain) > 10
    assert sum(bool(each.cancel) for each in plain) > 5
    assert sum(bool(each.cancel_tag) for each in plain) > 3
    assert sum(bool(each.superseded) for each in plain) > 10
    assert sum(bool(each.author and each.author.trace) for each in plain) > 10
    assert sum(b"traceparent" in body for body in shown["out"]) > 10
