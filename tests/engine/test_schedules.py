"""Schedules as they fire, on a clock that the test moves."""

import json
import tracemalloc

from nsq_scheduler.model.ordering.stamp import IN_TIME_MS
from nsq_scheduler.schedules import parse_time
from tests.support.waiting import until_async

from .conftest import start

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000


def dues(fires):
    return [parse_time(fire["due_at"]) for fire in fires]


async def test_nothing_fires_before_its_time_even_past_2038(node):
    await node.send(start("a", {"at": "2045-06-01 09:00", "timezone": "Europe/Berlin"}))
    assert await node.go_to("2045-06-01T06:59:00Z") == []
    (fire,) = await node.go_to("2045-06-01T07:00:00Z")
    assert (fire["due_at"], fire["completed"]) == ("2045-06-01T07:00:00.000Z", True)


async def test_an_interval_does_not_drift_and_a_trigger_does_not_move_it(node):
    await node.send(start("a", {"every": "1h"}))
    first = parse_time((await node.timer("a"))["next_at"])
    await node.advance(HOUR + 7 * MINUTE)
    await node.send({"type": "trigger", "id": "a"})
    assert len(await node.advance()) == 1
    await node.advance(HOUR + 7 * MINUTE)
    await node.advance(HOUR + 7 * MINUTE)
    assert dues(node.fires[:1] + node.fires[2:]) == [first, first + HOUR, first + 2 * HOUR]
    assert (await node.timer("a"))["runs"] == 3


async def test_resume_fires_nothing_from_the_pause_but_an_overdue_one_shot(node):
    await node.send(
        start("every", {"every": "1h", "misfire": "all"}), start("once", {"after": "1h"})
    )
    first = parse_time((await node.timer("every"))["next_at"])
    await node.send({"type": "pause", "id": "every"}, {"type": "pause", "id": "once"})
    assert await node.advance(5 * HOUR + MINUTE) == []
    await node.send({"type": "trigger", "id": "every"})
    assert [fire["id"] for fire in await node.advance()] == ["every"]
    await node.send({"type": "resume", "id": "every"}, {"type": "resume", "id": "once"})
    assert [fire["id"] for fire in await node.advance(IN_TIME_MS)] == ["once"]
    assert dues(await node.advance(HOUR)) == [first + 5 * HOUR]


async def test_a_late_time_waits_for_its_window_and_a_trigger_does_not(node):
    quiet = {"window": {"hours": "08:00-21:00"}, "timezone": "Europe/Berlin"}
    once = quiet | {"at": "2045-03-25 20:00"}
    await node.send(
        start("daily", quiet | {"cron": "0 20 * * *", "start_at": "2045-03-25"}),
        start("just-late", quiet | {"at": "2045-03-25 20:59:50"}),
        *(start(name, once) for name in ("once", "triggered", "freed", "cancelled")),
    )
    assert [fire["id"] for fire in await node.go_to("2045-03-25T21:00:10+01:00")] == ["just-late"]
    await node.send(
        {"type": "trigger", "id": "triggered"},
        {"type": "modify", "id": "freed", "schedule": {"at": "2045-03-25T20:00+01:00"}},
        {"type": "cancel", "id": "cancelled"},
    )
    assert sorted(fire["id"] for fire in await node.advance()) == ["freed", "triggered"]
    assert await node.go_to("2045-03-26T07:59+02:00") == []  # The clocks have gone forward.
    fires = await node.go_to("2045-03-26T08:00+02:00")
    assert sorted(fire["id"] for fire in fires) == ["daily", "once", "triggered"]
    assert set(dues(fires)) == {parse_time("2045-03-25T20:00+01:00")}


async def test_a_late_time_waits_for_a_business_day_and_shows_when_it_will_fire(node):
    friday = {"at": "2045-03-24T20:00Z", "window": {"hours": "08:00-21:00"}}
    await node.send(
        start("weekday", friday | {"business_days": True}, tags=["t"]),
        start("any-day", friday, tags=["t"]),
        {"type": "pause", "tag": "t"},
    )
    await node.go_to("2045-03-24T23:00Z")
    await node.send({"type": "resume", "tag": "t"})
    await node.advance(IN_TIME_MS + 1)

    async def next_times():
        return [each["next_at"] for each in (await node.timers(["any-day", "weekday"])).values()]

    async def both_wait():
        return sorted(await next_times()) == ["2045-03-25T08:00:00.000Z", monday]

    monday = "2045-03-27T08:00:00.000Z"
    await until_async(both_wait)
    assert [fire["id"] for fire in await node.go_to("2045-03-27T07:59Z")] == []
    assert sorted(fire["id"] for fire in await node.go_to(monday)) == ["any-day", "weekday"]


async def test_skip_drops_a_late_time_at_once_and_fires_none_outside_the_window(node):
    skip = {"window": {"hours": "08:00-21:00"}, "misfire": "skip"}
    hourly = {"cron": "0 * * * *", "start_at": "2045-03-24T18:00Z", "grace": "2h"}
    await node.send(start("once", skip | {"at": "2045-03-24T20:00Z"}), start("h", skip | hourly))
    assert await node.go_to("2045-03-24T21:30Z") == []
    assert (await node.timer("once"))["dropped"]
    assert dues(await node.go_to("2045-03-25T08:00Z")) == [parse_time("2045-03-25T08:00Z")]
    assert (await node.timer("h"))["missed"] == 3


async def test_month_end_billing_on_business_days(node):
    schedule = {
        "cron": "0 9 31 * *",
        "timezone": "America/New_York",
        "short_months": "last",
        "business_days": {"roll": "previous", "holidays": "US"},
        "start_at": "2049-01-01T00:00:00Z",
        "max_runs": 5,
        "misfire": "all",
    }
    await node.send(start("bill", schedule))
    fires = await node.go_to("2050-01-01T00:00:00Z")
    assert [fire["due_at"][5:16] for fire in fires] == [
        "01-29T14:00",  # The 31st is a Sunday.
        "02-26T14:00",
        "03-31T13:00",
        "04-30T13:00",
        "05-28T13:00",  # The 31st is Memorial Day.
    ]
    assert [fire["completed"] for fire in fires] == [False] * 4 + [True]


async def test_two_years_of_missed_seconds_are_counted_not_walked(node):
    await node.send(
        start("once", {"cron": "* * * * * *"}),
        start("skip", {"every": "1s", "misfire": "skip", "grace": "3s"}),
    )
    fires = await node.advance(730 * DAY)
    assert 1 <= sum(fire["id"] == "once" for fire in fires) < 10
    assert 3 <= sum(fire["id"] == "skip" for fire in fires) < 15
    for timer in (await node.timers(["once", "skip"])).values():
        assert abs(timer["missed"] + timer["runs"] - 730 * 86_400) < 15


async def test_ten_years_owed_in_full_starve_no_timer_and_grow_no_memory(node):
    await node.start(scheduler_batch_size=20)
    owing = [start(f"all-{n}", {"every": "1s", "misfire": "all"}) for n in range(30)]
    await node.send(*owing, start("other", {"after": "3650d"}))
    node.clock.advance(3650 * DAY)
    node.engine.sweep.wake_all()
    await until_async(lambda: any(b'"other"' in body for body in node.published["out"]))
    first = dues([fire for fire in node.fires if fire["id"] == "all-0"])
    assert first == list(range(first[0], first[-1] + 1, 1000))

    fired = node.engine.metrics.fires
    goal = fired.total() + 1000
    tracemalloc.start()
    try:
        await until_async(lambda: fired.total() > goal, 60)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


async def test_registering_again_neither_resets_skips_nor_doubles(node):
    command = start("a", {"every": "1m", "jitter": "20s", "max_runs": 5})
    await node.send(command)
    first = parse_time((await node.timer("a"))["next_at"])
    for _ in range(40):
        node.clock.advance(10_000)  # The start lands before, at and after the due time.
        assert await node.send(command) == ["unchanged"]
        await node.advance()
    assert dues(node.fires) == [first + n * MINUTE for n in range(5)]
    assert (await node.timer("a"))["state"] == "done"


async def test_events_follow_a_timer_from_start_to_end(node):
    await node.start(events_topic="all")
    await node.send(
        start("a", {"after": "1m"}, notify="mine"),
        start("b", {"after": "1m"}, tags=["t"]),
    )
    await node.send({"type": "cancel", "tag": "t"})
    await node.advance(MINUTE)
    await node.send({"type": "cancel", "id": "a"}, {"type": "cancel", "id": "b"})
    await node.advance()

    def events(topic, name):
        return [e["event"] for e in map(json.loads, node.published[topic]) if e["id"] == name]

    assert events("mine", "a") == ["timer:started", "task:start", "task:success", "timer:completed"]
    assert events("all", "a") == events("mine", "a")
    assert events("all", "b") == ["timer:started", "timer:cancelled"]
    assert events("mine", "b") == []
