"""Random expressions against the brute-force reference, and against cronsim."""

import random
from datetime import date, datetime, timedelta
from itertools import takewhile

import holidays
import pytest
from cronsim import CronSim

from nsq_scheduler.errors import Invalid
from nsq_scheduler.schedules import parse_time

from . import reference
from .helpers import schedule

HOUR = 3_600_000
DAY = 24 * HOUR

ORDINARY_CHANGES = [
    ("America/New_York", "2027-03-14T07:00Z"),
    ("America/New_York", "2027-11-07T06:00Z"),
    ("Europe/Berlin", "2027-03-28T01:00Z"),
    ("Europe/Berlin", "2041-10-27T01:00Z"),
    ("Europe/Dublin", "2027-10-31T01:00Z"),
]
ODD_CHANGES = [
    ("America/Santiago", "2027-09-05T04:00Z"),  # At midnight.
    ("America/Santiago", "2027-04-04T03:00Z"),
    ("America/St_Johns", "2006-10-29T02:31Z"),  # Back into the day before.
    ("Australia/Lord_Howe", "2027-10-02T15:30Z"),  # By half an hour.
    ("Australia/Lord_Howe", "2027-04-03T15:00Z"),
    ("Pacific/Chatham", "2027-09-25T14:00Z"),
    ("Antarctica/Troll", "2027-10-31T01:00Z"),  # By two hours.
    ("Pacific/Apia", "2011-12-30T10:00Z"),  # By a whole day.
]


def field(rng, low, high, wraps=True, special=()):
    def term():
        first, last, step = rng.randint(low, high), rng.randint(low, high), rng.randint(1, 7)
        if not wraps:
            first, last = sorted(rng.sample(range(low, high + 1), 2))
        plain = [f"{first}", f"{first}-{last}", f"{first}-{last}/{step}", f"*/{step}"]
        return rng.choice([*plain, *[f"{first}/{step}"] * wraps, *special])

    return "*" if rng.random() < 0.3 else ",".join(term() for _ in range(rng.randint(1, 3)))


def clock_fields(rng, wraps=True):
    night = rng.choice(["0", "1", "2", "3", "23", "1-3", "0,2", "2,3"])
    return f"{field(rng, 0, 59, wraps)} {rng.choice([night, field(rng, 0, 23, wraps)])}"


def day_fields(rng):
    weekday = rng.randint(0, 7)
    dates = field(rng, 1, 31, special=["L", "LW", f"{rng.choice([1, 2, 15, 28, 30, 31])}W"])
    weekdays = field(rng, 0, 7, special=[f"{weekday}L", f"{weekday}#{rng.randint(1, 5)}"])
    return f"{dates} {field(rng, 1, 12)} {weekdays}"


def walk(subject, after, until):
    found = []
    while (after := subject.next_time(after, 0)) is not None and after <= until:
        found.append(after)
    return found


def around(rng, change):
    at = parse_time(change)
    return at - rng.choice([1, HOUR, rng.randrange(DAY)]), at + rng.randrange(DAY)


@pytest.mark.parametrize(("timezone", "change"), ORDINARY_CHANGES + ODD_CHANGES)
def test_times_and_counts_across_a_clock_change(timezone, change):
    rng = random.Random(change)
    at, zone = parse_time(change), reference.zone(timezone)
    assert len({datetime.fromtimestamp(at // 1000 - s, zone).utcoffset() for s in (0, 1)}) == 2
    for _ in range(40):
        cron = f"{clock_fields(rng)} * * {rng.choice(['*', '*', '0', '1-6'])}"
        subject = schedule(cron=cron, timezone=timezone)
        after, until = around(rng, change)
        expected = reference.times(cron, timezone, after, until)
        assert walk(subject, after, until) == expected, cron

        for probe in (at - 1, at, at + rng.randrange(2 * HOUR), rng.randint(after, until)):
            later = [time for time in expected if time > probe]
            if later:
                assert subject.next_time(probe, 0) == later[0], (cron, probe)
            if len(later) < len(expected) and probe <= until:
                missed = len(expected) - len(later) - 1
                assert subject.owed(expected[0], probe).missed == missed, (cron, probe)
            if later:
                assert subject.owed(later[0], until).missed == len(later) - 1, (cron, probe)


@pytest.mark.parametrize(("timezone", "change"), ORDINARY_CHANGES + ODD_CHANGES)
def test_counting_agrees_with_stepping_when_there_are_seconds(timezone, change):
    rng = random.Random(change)
    at = parse_time(change)
    for hours in ("*", "0-23", "0-3,23"):
        cron = f"{rng.randint(0, 59)},0,59 {field(rng, 0, 59)} {hours} * * *"
        subject = schedule(cron=cron, timezone=timezone)
        times = walk(subject, at - 3 * HOUR, at + 3 * HOUR)
        for _ in range(20):
            first, last = sorted(rng.sample(range(len(times)), 2))
            assert subject.owed(times[first], times[last]).missed == last - first, cron


@pytest.mark.parametrize(("timezone", "change"), ORDINARY_CHANGES)
def test_cronsim_agrees(timezone, change):
    rng = random.Random(change)
    for _ in range(40):
        days = f"{field(rng, 1, 28, wraps=False)} * {field(rng, 0, 6, wraps=False)}"
        cron = f"{clock_fields(rng, wraps=False)} {rng.choice([days, '* * *'])}"
        at = parse_time(change)
        after, until = at - DAY, at + 2 * DAY
        theirs = CronSim(cron, datetime.fromtimestamp(after // 1000, reference.zone(timezone)))
        instants = (int(moment.timestamp()) * 1000 for moment in theirs)
        expected = list(takewhile(lambda time, until=until: time <= until, instants))
        assert walk(schedule(cron=cron, timezone=timezone), after, until) == expected, cron


def midnight(day):
    return parse_time(day, "UTC")


def test_days():
    rng = random.Random(1)
    days = [date(2027, 10, 1) + timedelta(n) for n in range(550)]
    for _ in range(200):
        fields = day_fields(rng)
        expected = [midnight(day) for day in days if reference.day_matches(*fields.split(), day)]
        try:
            subject = schedule(cron=f"0 0 {fields}")
        except Invalid as error:
            assert "never" in error.message and not expected, fields
        else:
            assert walk(subject, midnight(days[0]) - 1, midnight(days[-1])) == expected, fields


@pytest.mark.parametrize(("roll", "step"), [("next", 1), ("previous", -1), ("skip", 0)])
def test_business_days(roll, step):
    rng = random.Random(roll)
    days = [date(2027, 9, 1) + timedelta(n) for n in range(240)]
    public = holidays.country_holidays("DE", "BY")
    for _ in range(50):
        weekend = rng.sample(["mon", "tue", "wed", "thu", "fri", "sat", "sun"], rng.randint(0, 4))
        closed = [str(day) for day in days[110:135] if rng.random() < 0.8]
        fields = f"{field(rng, 1, 31)} * {field(rng, 0, 7)}"

        def is_open(day, shut=(*weekend, *closed)):
            return not (day in public or str(day) in shut or f"{day:%a}".lower() in shut)

        moved = set()
        for day in days:
            if reference.day_matches(*fields.split(), day):
                while step and not is_open(day):
                    day += timedelta(step)
                moved.add(day)
        expected = [midnight(day) for day in days[30:-30] if day in moved and is_open(day)]
        rules = {"roll": roll, "weekend": weekend, "closed": closed, "holidays": "DE-BY"}
        subject = schedule(cron=f"0 0 {fields}", business_days=rules)
        until = midnight(days[-31])
        assert walk(subject, midnight(days[30]) - 1, until) == expected, (fields, rules)
        if expected:
            assert subject.owed(expected[0], until).missed == len(expected) - 1


def test_an_interval_skips_and_counts_by_the_local_day():
    rng = random.Random(2)
    zone = reference.zone("America/Santiago")
    for _ in range(40):
        every = rng.randint(HOUR // 2, 50 * HOUR)
        after = parse_time("2027-08-20T00:00Z") + rng.randrange(DAY)
        until = after + 40 * DAY
        grid = range(after // every * every + every, until + 1, every)
        expected = [t for t in grid if datetime.fromtimestamp(t // 1000, zone).weekday() < 5]
        subject = schedule(every=every, timezone=zone.key, business_days=True)
        assert walk(subject, after, until) == expected
        assert subject.owed(expected[0], until).missed == len(expected) - 1
