"""Publishing fires again."""

import json
from datetime import timedelta

import pytest

from nsq_scheduler.client import Invalid, after, every, publish
from nsq_scheduler.queries import replay
from nsq_scheduler.web.api import replay as route
from tests.support.waiting import until_async


def message(topic="out", **fields):
    return publish(topic, fields, meta_path="m")


def test_a_replay_repeats_the_messages_of_its_span_exactly(scheduler, monkeypatch):
    monkeypatch.setattr(replay, "WINDOW_TIMERS", 2)
    monkeypatch.setattr(replay, "BATCH_MESSAGES", 7)
    monkeypatch.setattr(route, "KEEP_ALIVE_SECONDS", 0)
    client, began = scheduler.client, scheduler.now
    for name, delay in (("early", "1m"), ("plain", "20m"), ("late", "50m"), ("pending", "5h")):
        client.start(name, after(delay), message(name=name))
    client.start("noted", after("20m"), message(), note="not plain")
    client.start("minutely", every("1m"), message())
    client.start("ended", {"every": "10m", "max_runs": 3}, message())
    client.start("cancelled", every("15m"), message())
    scheduler.advance("5m30s")
    since, first = scheduler.now, len(scheduler.published("out"))
    client.trigger("ended")
    scheduler.advance("35m")
    until, lost = scheduler.now, scheduler.published("out")[first:]
    client.cancel("cancelled")
    scheduler.advance("25m")
    client.pause("minutely")

    sent = len(scheduler.published("out"))
    assert client.replay(since, until, dry_run=True).count == len(lost) == 43
    assert client.replay(began - timedelta(days=1), began).count == 0
    assert len(scheduler.published("out")) == sent
    assert client.replay(since, until).count == len(lost)
    assert sorted(scheduler.published("out")[sent:]) == sorted(lost)


def test_a_fire_whose_message_is_gone_is_skipped(scheduler):
    client, since = scheduler.client, scheduler.now
    client.start("restarted", after("1m"), message(n=1))
    client.start("modified", every("1h"), message(n=1))
    scheduler.advance("61m")
    client.start("restarted", after("1d"), message(n=2))
    client.modify("modified", action=message(n=2))
    scheduler.advance("1h")
    done = client.replay(since, scheduler.now)
    assert (done.count, done.skipped) == (1, 2)
    assert [json.loads(body)["n"] for body in scheduler.published("out")] == [1, 1, 2, 2]
    with pytest.raises(Invalid, match="before since"):
        client.replay(scheduler.now, since)


async def test_filters(any_api):
    api, other = any_api, {"type": "publish", "topic": f"{any_api.out}.other", "text": "x"}
    await api.apply(
        api.start("a-1", {"after": 0}, tags=["t"]),
        api.start("a-é", {"after": 0}, action=other),
        api.start("b", {"after": 0}, note="full"),
        api.start("pending"),
    )

    async def count(**filters):
        span = {"since": "2020-01-01T00:00Z", "until": "2100-01-01T00:00Z"}
        return (await api.ok("POST", "/api/replay?dry_run=true", span | filters))["count"]

    async def all_have_fired():
        return await count() == 3

    await until_async(all_have_fired)
    assert [await count(tag="t"), await count(prefix="a-"), await count(topic=api.out)] == [1, 2, 2]
    for body, field in ((None, ""), ({"since": "2020-01-01T00:00Z"}, "until")):
        assert (await api("POST", "/api/replay", body)).fault == (400, field)
