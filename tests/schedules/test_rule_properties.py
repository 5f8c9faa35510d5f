"""Random rules against dateutil's plain walk from the start."""

import random
from datetime import UTC, date, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest
from dateutil.rrule import rrulestr

from nsq_scheduler.schedules import format_time, parse_time

from .helpers import schedule

WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
#: Each with a day on which its clocks go forward, and one on which they go back.
ZONES = {
    "America/Chicago": ("2026-03-08", "2025-11-02"),
    "Europe/London": ("2026-03-29", "2025-10-26"),
    "Australia/Lord_Howe": ("2025-10-05", "2026-04-05"),
    "America/Santiago": ("2025-09-07", "2026-04-05"),
}
#: How far before a clock change each frequency starts, at most.
LEAD = {"SECONDLY": 0.005, "MINUTELY": 0.1, "HOURLY": 2, "DAILY": 20, "WEEKLY": 90}


def some(rng, values, most=3):
    return ",".join(map(str, rng.sample(list(values), rng.randint(1, most))))


def random_rule(rng, freq):
    """It always has further times, since dateutil would otherwise search to the year 9999."""
    parts = {"FREQ": freq, "INTERVAL": rng.choice((1, 1, 2, 3, 5)), "WKST": rng.choice(WEEKDAYS)}
    if freq in ("SECONDLY", "MINUTELY", "HOURLY"):
        parts["INTERVAL"] = rng.choice((1, 11, 13, 77) if freq != "HOURLY" else (1, 5, 11))
    numbered = [f"{n}{day}" for n in (1, 2, 4, -1, -2) for day in WEEKDAYS]
    days = [{}, {"BYDAY": some(rng, WEEKDAYS, 5)}]
    if freq in ("DAILY", "MONTHLY", "YEARLY"):
        days += [{"BYMONTHDAY": some(rng, (1, 8, 13, 28, -1, -3)) + ",31"}]
        days += [{"BYMONTHDAY": "1,2,3,13", "BYDAY": some(rng, WEEKDAYS)}]
    if freq in ("MONTHLY", "YEARLY"):
        days += [{"BYDAY": some(rng, numbered)}]
    if freq == "YEARLY":
        days += [{"BYYEARDAY": some(rng, (1, 60, 100, -1, -306)) + ",366"}]
        days += [{"BYWEEKNO": some(rng, (1, 20, 52, -1)) + ",53", "BYDAY": some(rng, WEEKDAYS)}]
    if freq not in ("SECONDLY", "MINUTELY"):
        parts |= rng.choice(days)
    if freq in ("DAILY", "WEEKLY", "YEARLY") and not parts.keys() & {"BYYEARDAY", "BYWEEKNO"}:
        parts |= rng.choice(({}, {"BYMONTH": some(rng, range(1, 13), 6) + ",3"}))
    dials = {"BYHOUR": (0, 1, 2, 3, 23), "BYMINUTE": (0, 15, 30, 59), "BYSECOND": (0, 20, 59)}
    for name, values in dials.items():
        if rng.random() < 0.4 and (freq, name) != ("SECONDLY", "BYHOUR"):
            parts[name] = some(rng, values)
    if any(name.startswith("BY") for name in parts) and rng.random() < 0.3:
        parts["BYSETPOS"] = f"{rng.choice((1, -1))},{rng.choice((2, 3, -2))}"
    if rng.random() < 0.2:
        parts["COUNT"] = rng.randint(1, 15)
    return ";".join(f"{name}={value}" for name, value in parts.items())


def instant(wall, zone):
    """The first time that clocks show `wall` or later."""
    while wall.replace(tzinfo=zone).astimezone(UTC).astimezone(zone).replace(tzinfo=None) != wall:
        wall = wall.replace(second=0) + timedelta(minutes=1)
    return int(wall.replace(tzinfo=zone).timestamp()) * 1000


def random_start(rng, freq, rule, zone):
    change = datetime.fromisoformat(rng.choice(ZONES[zone.key])) + timedelta(
        hours=rng.choice((1, 2))
    )
    start = change - timedelta(seconds=rng.randint(1, int(LEAD.get(freq, 900) * 86400)))
    if freq == "WEEKLY" and "BYSETPOS" in rule:
        # dateutil counts positions in the first week from the start, and RFC 5545 from its WKST.
        week_start = WEEKDAYS.index(rule.split("WKST=")[1][:2])
        start -= timedelta(days=(start.weekday() - week_start) % 7)
    exists = (
        datetime.fromtimestamp(instant(start, zone) // 1000, zone).replace(tzinfo=None) == start
    )
    return start if exists else start - timedelta(hours=1)


def goes_on_through_changes(rule):
    parts = dict(part.split("=") for part in rule.split(";"))
    hours = {"SECONDLY": 1 / 3600, "MINUTELY": 1 / 60, "HOURLY": 1}.get(parts["FREQ"], 24)
    return hours * int(parts["INTERVAL"]) < 24 and "BYHOUR" not in parts


def real_times(rule, start, zone):
    """Each instant at which the clock shows one of the rule's readings."""
    rule, _, count = rule.partition(";COUNT=")
    unit = {"S": 1, "M": 60, "H": 3600}[rule[5]] * int(rule.split("INTERVAL=")[1].split(";")[0])
    first = instant(start, zone)
    goes_back = (
        start.replace(tzinfo=zone).utcoffset() != start.replace(tzinfo=zone, fold=1).utcoffset()
    )
    early = start - timedelta(seconds=unit * (3600 // unit + 1) * goes_back)
    times = set()
    for wall in rrulestr(rule, dtstart=early):
        both = [wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)]
        if len(times) > 40 and min(both) * 1000 > sorted(times)[40] and both[0] == both[1]:
            break
        if both[0] <= both[1]:  # Not in a gap.
            times.update(int(time) * 1000 for time in both if time * 1000 >= first)
    return sorted(times)[: int(count or 40)]


def check(subject, expected, rng, label):
    times = [subject.first_time(0)]
    while len(times) < len(expected):
        times.append(subject.next_time(times[-1], 0))
    assert times == expected, label
    assert subject.times_between(expected[0] - 1, expected[-1], 0, 1000) == expected, label
    for _ in range(3):
        now = rng.randint(expected[0], expected[-1])
        later = [time for time in expected if time > now]
        owed = subject.owed(expected[0], now)
        since = max(expected[0], now - subject.series.counted_ms)
        missed = sum(since < time <= now for time in expected)
        assert owed.missed == max(missed, expected[1:2] != later[:1] and len(expected) > 1), label
        assert not later or owed.next_at == later[0], label


@pytest.mark.parametrize("freq", [*LEAD, "MONTHLY", "YEARLY"])
def test_against_the_plain_walk(freq):
    rng = random.Random(freq)
    for _ in range(25 if freq == "SECONDLY" else 100):
        rule, zone = random_rule(rng, freq), ZoneInfo(rng.choice(list(ZONES)))
        start = random_start(rng, freq, rule, zone)
        if goes_on_through_changes(rule):
            expected = real_times(rule, start, zone)
        else:
            walk = takewhile(lambda wall: wall.year < 2039, rrulestr(rule, dtstart=start))
            expected = sorted({instant(wall, zone) for wall in islice(walk, 40)})
        if not expected or ("BYWEEKNO" in rule and ("INTERVAL=1;" not in rule or "POS" in rule)):
            continue  # dateutil counts calendar years, where RFC 5545 has years of whole weeks.
        subject = schedule(rrule=rule, start_at=start.isoformat(), timezone=zone.key)
        check(subject, expected, rng, (rule, start, zone))
        if "COUNT" in rule and expected[-1] < parse_time("2030-01-01T00:00Z"):
            assert subject.next_time(expected[-1], 0) is None, (rule, start, zone)


@pytest.mark.parametrize("interval", [1, 2, 3])
@pytest.mark.parametrize("week", [1, 2, 20, 52, 53, -1, -53])
def test_weeks_are_those_of_iso_8601(week, interval):
    for weekday in (1, 4, 7):
        expected = []
        for year in range(2026, 2127, interval):
            weeks = date(year, 12, 28).isocalendar().week
            if abs(week) <= weeks:
                expected.append(date.fromisocalendar(year, week % (weeks + 1) or weeks, weekday))
        rule = f"FREQ=YEARLY;INTERVAL={interval};BYWEEKNO={week}"
        # 2026 begins on 29 December, and has 53 weeks.
        named = schedule(rrule=f"{rule};BYDAY={WEEKDAYS[weekday - 1]}", start_at="2025-12-29")
        for subject in (named, schedule(rrule=rule, start_at=str(expected[0]))):
            times = subject.times_between(0, parse_time("2127-01-05T00:00Z"), 0, len(expected))
            assert [format_time(time)[:10] for time in times] == list(map(str, expected))


@pytest.mark.parametrize(("roll", "step"), [("next", 1), ("previous", -1), ("skip", 0)])
def test_business_days_and_listed_dates(roll, step):
    rng, zone = random.Random(roll), ZoneInfo("America/Chicago")
    closed = {date(2026, 1, 1) + timedelta(days=rng.randint(0, 900)) for _ in range(300)}
    for _ in range(40):
        freq = rng.choice(("DAILY", "WEEKLY", "MONTHLY"))
        rule = random_rule(rng, freq)
        start = random_start(rng, freq, rule, zone)
        walls = list(islice(rrulestr(rule, dtstart=start), 40))
        dropped = rng.choice(walls)
        added = start + timedelta(seconds=rng.randint(86400, 10**7))
        moved = set()
        for wall in {*walls, added} - {dropped}:
            while (shut := wall.weekday() > 4 or wall.date() in closed) and step:
                wall += timedelta(days=step)
            # Times near the end of the walk could be joined by later ones that roll back.
            if not shut and start <= wall < walls[-1] - timedelta(days=10):
                moved.add(instant(wall, zone))
        text = f"{rule}\nEXDATE:{dropped:%Y%m%dT%H%M%S}\nRDATE:{added:%Y%m%dT%H%M%S}"
        days = {"roll": roll, "closed": list(map(str, closed))}
        subject = schedule(rrule=text, start_at=str(start), timezone=zone.key, business_days=days)
        if moved:
            check(subject, sorted(moved), rng, (text, start))
