"""Quiet hours, alone and with business days, against a reference that steps through the clock."""

import random
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from nsq_scheduler.errors import Invalid
from nsq_scheduler.schedules import Schedule, parse_time
from nsq_scheduler.schedules.units import DAY, HOUR, MINUTE

from .helpers import NOW, refusal, schedule, upcoming

ZONE = ZoneInfo("Europe/Berlin")
ONE_DAY = timedelta(days=1)
KINDS = [
    {"cron": "0 6,12,22 * * *"},
    {"cron": "0 23 1,15,L * *"},
    {"cron": "0 */5 * * FRI,SUN"},
    {"rrule": "FREQ=WEEKLY;BYDAY=FR,SA;BYHOUR=5,22;COUNT=9"},
    {"rrule": "FREQ=DAILY;INTERVAL=3\nRDATE:20261231T230000,20270102T040000\nEXDATE:20261227"},
    {"rrule": "FREQ=WEEKLY;BYDAY=TH,SU;BYHOUR=4,13,23;BYSETPOS=1,3,-2"},
    {"rrule": "FREQ=HOURLY;INTERVAL=7"},
    {"every": "7h"},
]


def reference(time, opens, closes, skips, closed, roll):
    def is_inside(wall):
        return (wall.hour - opens) % 24 < (closes - opens) % 24

    def is_open(wall):
        return wall.weekday() < 5 and str(wall.date()) not in closed if roll else True

    wall = asked = datetime.fromtimestamp(time // 1000, ZONE)
    if (skips and not is_inside(wall)) or (roll == "skip" and not is_open(wall)):
        return None
    while not is_inside(wall):
        wall += timedelta(hours=1)
    step = -ONE_DAY if roll == "previous" and wall.date() == asked.date() else ONE_DAY
    while not is_open(wall):
        wall += step
    return int(wall.timestamp()) * 1000


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: str(*kind.values())[:30])
def test_against_the_reference(kind):
    rng = random.Random(str(kind))
    fields = kind | {"timezone": ZONE.key, "start_at": "2026-12-03 22:00"}
    bare = schedule(**fields)
    grid, after, until = bare.start_at, NOW - 15 * DAY, NOW + 30 * DAY
    wanted = bare.times_between(0, until + 30 * DAY, grid, 1000)
    only_skips = "every" in kind or "HOURLY" in kind.get("rrule", "")
    for _ in range(40):
        opens, closes = rng.sample(range(24), 2)
        skips = only_skips or rng.random() < 0.3
        roll = rng.choice([None, "skip"] if only_skips else [None, "next", "previous", "skip"])
        closed = [day for day in ("2026-12-31", "2027-01-01", "2027-01-04") if rng.random() < 0.6]
        rules = {
            "window": {"hours": f"{opens}-{closes}", "roll": "skip" if skips else "next"},
            "business_days": roll and {"roll": roll, "closed": closed},
        }
        placed = {time: reference(time, opens, closes, skips, closed, roll) for time in wanted}
        expected = sorted(time for time in set(placed.values()) if time and after < time <= until)
        subject = schedule(**fields, **rules)
        assert subject.times_between(after, until, grid, 1000) == expected, rules
        assert [subject.next_time(t, grid) for t in [after, *expected][:-1]] == expected, rules
        assert not expected or subject.count(expected[0], until) == len(expected) - 1, rules
        for time in rng.sample(wanted, 3):
            once = schedule(at=time, timezone=ZONE.key, **rules)
            assert once.first_time(0) == placed[time], (time, rules)


@pytest.mark.parametrize("hours", ["01:00-02:30", "02:30-04:00", "02:15-02:45", "23:00-02:00"])
@pytest.mark.parametrize("day", ["2027-03-27", "2027-10-30"])
def test_an_interval_keeps_to_the_clock_as_it_changes(day, hours):
    subject = schedule(every="15m", timezone=ZONE.key, window={"hours": hours})
    after, (opens, closes) = parse_time(day, "UTC"), hours.split("-")
    expected = []
    for time in range(after + 15 * MINUTE, after + 3 * DAY + 1, 15 * MINUTE):
        clock = f"{datetime.fromtimestamp(time // 1000, ZONE):%H:%M}"
        if (opens <= clock) + (clock < closes) > (opens < closes):
            expected.append(time)
    assert subject.times_between(after, after + 3 * DAY, after, 1000) == expected
    assert [subject.next_time(time, after) for time in [after, *expected[:-1]]] == expected


def test_a_single_time_waits_for_the_opening_as_the_clocks_change():
    def placed(at):
        return upcoming(1, at=at, timezone=ZONE.key, window={"hours": "02:30-05:00"})[0]

    assert placed("2027-03-27T22:00Z") == "2027-03-28T01:00"  # The end of the gap.
    assert placed("2027-10-30T22:00Z") == "2027-10-31T00:30"
    assert placed("2027-10-31T01:10Z") == "2027-10-31T01:30"  # Not back to the first pass.


def test_jitter_stays_inside():
    subject = schedule(cron="50 20 * * *", jitter="1h", window={"hours": "08:00-21:00"})
    time = subject.first_time(NOW)
    delays = [subject.delay(f"timer-{number}", time) for number in range(200)]
    assert 9 * MINUTE < max(delays) < 10 * MINUTE


@pytest.mark.parametrize(
    "window",
    [
        "8-21",
        "8:00 \u2013 21:00",
        {"hours": " 08:00:00 to 21:00", "roll": "NEXT"},
        {"hours": "8-21", "roll": ""},
    ],
)
def test_spellings(window):
    shown = schedule(after="1h", window=window).as_json()
    assert shown == {"after": "1h", "window": {"hours": "08:00-21:00"}}


def test_an_unset_window_and_one_until_midnight():
    assert schedule(after=HOUR, window={"hours": "", "roll": ""}) == Schedule(after=HOUR)
    assert schedule(after=HOUR, window="18-0") == schedule(after=HOUR, window="18:00-24:00")
    assert upcoming(1, after="1h", window="18-24") == ["2027-01-01T18:00"]


@pytest.mark.parametrize(
    ("window", "field", "words"),
    [
        ({"hours": "9am-5pm"}, "window.hours", "24-hour times"),
        ({"hours": "08:00-24:30"}, "window.hours", "past 24:00"),
        ({"hours": "00:00-24:00"}, "window.hours", "leave the window out"),
        ({"roll": "skip"}, "window.hours", "required"),
        ({"hours": "8-21", "roll": "previous"}, "window.roll", "'next' or 'skip'"),
        ({"hour": "8-21"}, "window.hour", "did you mean 'hours'"),
        (True, "window", "expected an object"),
        ({"hours": "8-21", "roll": "skip"}, "", "can never fire"),
    ],
)
def test_refusals(window, field, words):
    error = refusal(cron="0 3 * * *", window=window)
    assert (error.field, words in error.message) == (field, True), error


@pytest.mark.parametrize("kind", KINDS[-2:])
def test_times_that_differ_each_day_can_only_skip(kind):
    with pytest.raises(Invalid, match=r"window.roll: .*can only skip"):
        schedule(**kind, start_at=NOW, window={"hours": "8-21", "roll": "next"})
