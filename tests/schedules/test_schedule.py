"""First times, bounds, misfires and jitter."""

from datetime import date, timedelta

import pytest

from nsq_scheduler.schedules import parse_time

from .helpers import NOW, refusal, schedule, upcoming

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
HOURLY = pytest.mark.parametrize("hourly", [{"every": "1h"}, {"cron": "0 * * * *"}])


@pytest.mark.parametrize(
    ("fields", "last_fired", "first"),
    [
        ({"after": "5m"}, NOW + DAY, NOW + 5 * MINUTE),
        ({"at": NOW - DAY}, NOW, NOW - DAY),
        ({"every": "1h"}, 0, NOW + HOUR),
        ({"every": "1h"}, NOW + HOUR, NOW + 2 * HOUR),
        ({"every": "1h", "start_at": NOW + DAY + 1}, 0, NOW + DAY + 1),
        ({"every": "1h", "start_at": NOW}, 0, NOW),
        ({"every": "1h", "start_at": NOW}, NOW, NOW + HOUR),
        ({"every": "1h", "start_at": NOW - DAY + 7}, 0, NOW + 7),
        ({"every": "1h", "start_at": "1970-01-01T00:00Z"}, 0, NOW + HOUR),
        ({"cron": "0 * * * *"}, 0, NOW + HOUR),
        ({"cron": "0 * * * *"}, NOW + HOUR, NOW + 2 * HOUR),
        ({"cron": "0 * * * *", "start_at": NOW + DAY}, 0, NOW + DAY),
        ({"cron": "0 * * * *", "start_at": NOW + DAY + 1}, 0, NOW + DAY + HOUR),
    ],
)
def test_first_time(fields, last_fired, first):
    assert schedule(**fields).first_time(NOW, last_fired) == first


@pytest.mark.parametrize(
    "fields",
    [
        {"after": "2550000d"},
        {"every": "1d", "end_at": NOW + HOUR},
        {"cron": "0 0 29 2 *", "end_at": "2028-01-01T00:00Z"},
        {"at": "2027-01-02T12:00Z", "business_days": {"roll": "skip"}},
        {"after": "1h", "business_days": {"roll": "previous", "holidays": "US"}},
        {"every": "7d", "start_at": "2027-01-02T12:00Z", "business_days": True},
        {"cron": "0 9 * * SAT", "business_days": {"roll": "skip"}},
        {"cron": "0 9 25 12 *", "business_days": {"roll": "skip", "holidays": "US"}},
    ],
)
def test_what_can_never_fire_is_refused(fields):
    assert "can never fire" in refusal(**fields).message


@HOURLY
def test_bounds_are_inclusive(hourly):
    times = upcoming(9, **hourly, start_at=NOW + 2 * HOUR, end_at=NOW + 3 * HOUR)
    assert times == ["2027-01-01T02:00", "2027-01-01T03:00"]
    assert len(upcoming(9, **hourly, max_runs=4)) == 4


@HOURLY
def test_time_ends_with_the_year_9000(hourly):
    assert upcoming(since="9000-12-31T22:00Z", **hourly) == ["9000-12-31T23:00"]


def test_an_interval_does_not_drift_however_late_it_fires():
    ticker, next_at = schedule(every=1001), NOW
    for lateness in range(1000):
        next_at = ticker.owed(next_at, next_at + lateness).next_at
    assert next_at == NOW + 1_001_000


def test_the_rarest_date_is_found():
    assert upcoming(2, "2072-03-01T00:00Z", cron="0 0 * 2 MON#5") == [
        "2112-02-29T00:00",
        "2140-02-29T00:00",
    ]


def test_short_months_move_the_nearest_weekday_too():
    assert upcoming(2, cron="0 0 30W * *") == ["2027-01-29T00:00", "2027-03-30T00:00"]
    assert upcoming(2, cron="0 0 30W * *", short_months="last")[1] == "2027-02-26T00:00"
    assert upcoming(2, cron="0 0 30,31 2 *", short_months="last") == [
        "2027-02-28T00:00",
        "2028-02-29T00:00",
    ]


def test_a_rolled_time_keeps_its_local_time_across_a_clock_change():
    local = {"timezone": "Europe/Berlin", "business_days": True}
    assert upcoming(at="2027-03-27 09:00", **local) == ["2027-03-29T07:00"]
    assert upcoming(1, cron="0 9 27 3 *", **local) == ["2027-03-29T07:00"]


def test_a_time_rolls_over_a_whole_closed_year():
    closed = [str(date(2028, 2, 29) + timedelta(n)) for n in range(800)]
    times = upcoming(2, cron="0 0 29 2 *", business_days={"closed": closed, "weekend": []})
    assert times == ["2030-05-09T00:00", "2032-02-29T00:00"]


@HOURLY
@pytest.mark.parametrize(
    ("fields", "late", "owed"),
    [
        ({}, 0, (0, 0, 1)),
        ({}, HOUR - 1, (0, 0, 1)),
        ({}, 3 * HOUR, (0, 3, 4)),
        ({"end_at": NOW + 2 * HOUR}, DAY, (0, 2, None)),
        ({"misfire": "all"}, DAY, (0, 0, 1)),
        ({"misfire": "skip"}, MINUTE, (0, 0, 1)),
        ({"misfire": "skip"}, MINUTE + 1, (None, 1, 1)),
        ({"misfire": "skip", "grace": "2h"}, 5 * HOUR, (3, 3, 4)),
        ({"misfire": "skip", "end_at": NOW + 2 * HOUR}, DAY, (None, 3, None)),
    ],
)
def test_owed(hourly, fields, late, owed):
    due, missed, next_at = schedule(**hourly, **fields).owed(NOW, NOW + late)
    assert (due and (due - NOW) / HOUR, missed, next_at and (next_at - NOW) / HOUR) == owed


def test_an_overdue_one_shot_fires_unless_it_skips():
    assert schedule(at=NOW).owed(NOW, NOW + DAY) == (NOW, 0, None)
    assert schedule(at=NOW, misfire="skip").owed(NOW, NOW + MINUTE) == (NOW, 0, None)
    assert schedule(at=NOW, misfire="skip").owed(NOW, NOW + DAY) == (None, 1, None)


@pytest.mark.parametrize("ticker", [{"every": "1s"}, {"cron": "* * * * * *"}])
def test_two_years_of_seconds_are_counted_exactly(ticker):
    then = parse_time("2025-01-01T00:00Z")
    seconds = (NOW - then) // SECOND
    fields = ticker | {"timezone": "Europe/Berlin"}
    assert schedule(**fields).owed(then, NOW) == (then, seconds, NOW + SECOND)
    assert schedule(**fields, misfire="skip").owed(then, NOW)[:2] == (NOW - MINUTE, seconds - 60)


def test_missed_times_of_a_calendar_are_counted_for_two_years():
    monthly = schedule(cron="0 0 15 * *", business_days={"holidays": "US"})
    assert monthly.owed(parse_time("2010-01-15T00:00Z"), NOW).missed == 24
    leap_day = schedule(cron="0 0 29 2 *")
    assert leap_day.owed(parse_time("2020-02-29T00:00Z"), NOW).missed == 1


@pytest.mark.parametrize("end", ["2027-03-31", " 2027-W13-3 ", "2027-03-31[UTC]"])
def test_an_end_date_is_all_of_that_day(end):
    assert upcoming(9, cron="0 6 L * *", end_at=end)[-1] == "2027-03-31T06:00"


def test_an_end_date_is_a_day_of_the_zone():
    def end(day, zone):
        return schedule(every="1h", end_at=day, timezone=zone).as_json()["end_at"]

    assert end("2027-03-28", "Europe/Berlin") == "2027-03-28T21:59:59.999Z"  # 23 hours long
    assert end("2027-09-04", "America/Santiago") == "2027-09-05T03:59:59.999Z"  # No midnight
    assert end("2027-03-28 00:00", "Europe/Berlin") == "2027-03-27T23:00:00.000Z"
    assert end("9000-12-31", "America/Chicago") == "9000-12-31T23:59:59.999Z"


def test_jitter_spreads_timers_and_fires_over_its_whole_range():
    jittered = schedule(every="1h", jitter=9)
    assert {jittered.delay(f"timer-{n}", NOW) for n in range(200)} == set(range(10))
    assert {jittered.delay("timer", NOW + n * HOUR) for n in range(200)} == set(range(10))
    assert schedule(every="1h").delay("timer", NOW) == 0
