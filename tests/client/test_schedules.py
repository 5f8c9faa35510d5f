"""Fluent schedules, judged by the times that the scheduler's own code gives for them."""

import json
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from nsq_scheduler.client import (
    after,
    at,
    cron,
    daily,
    every,
    monthly,
    next_business_day,
    publish,
    rrule,
    weekly,
)
from nsq_scheduler.schedules import format_time, parse_time, preview, read_schedule

FRIDAY = "2027-01-29T12:00Z"
NEW_YORK = ZoneInfo("America/New_York")
NOON = datetime.fromisoformat(FRIDAY)


def times(schedule, now=FRIDAY, count=3):
    _, found = preview(read_schedule(json.dumps(dict(schedule))), parse_time(now), count)
    return " ".join(format_time(each)[5:19].removesuffix(":00") for each in found)


def test_a_debounce_takes_a_cap():
    schedule = read_schedule(json.dumps(dict(after("10m", max_wait=timedelta(hours=1)))))
    assert (schedule.after, schedule.max_wait) == (600_000, 3_600_000)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (after("5s"), "01-29T12:00:05"),
        (after(timedelta(days=1)).skip_weekends(), "02-01T12:00"),
        (at(datetime(2027, 7, 1, 9, tzinfo=ZoneInfo("Europe/Berlin"))), "07-01T07:00"),
        (at(datetime(2027, 7, 1, 9)).in_zone(ZoneInfo("Asia/Tokyo")), "07-01T00:00"),
        (after("10h").window("08:00-21:00").skip_weekends(), "02-01T08:00"),
        (at(datetime(2027, 7, 1, 7, tzinfo=NEW_YORK)).window("08:00-21:00"), "07-01T12:00"),
        (cron("0 6,9 * * *").window("8-21", roll="skip").times(1), "01-30T09:00"),
        (daily().at("06:00").until(date(2027, 1, 31)), "01-30T06:00 01-31T06:00"),
        (every("1h").times(2), "01-29T13:00 01-29T14:00"),
        (every("8h").skip_weekends(), "01-29T20:00 02-01T04:00 02-01T12:00"),
        (
            every("1d").starting("2027-03-01T08:00Z").until("2027-03-02T08:00Z"),
            "03-01T08:00 03-02T08:00",
        ),
        (
            cron("0 9 * * 1-5").jitter("1m").misfire("skip", "5m"),
            "02-01T09:00 02-02T09:00 02-03T09:00",
        ),
        (daily(), "01-30T00:00 01-31T00:00 02-01T00:00"),
        (daily().at("02:00").skip_weekends(), "02-01T02:00 02-02T02:00 02-03T02:00"),
        (daily().in_zone("asia/tokyo").at(time(9, 0, 30)).at("9:30").times(1), "01-30T00:30"),
        (weekly("mon", "Thursday").at("09:00:15"), "02-01T09:00:15 02-04T09:00:15 02-08T09:00:15"),
        (
            weekly("tue").at("09:00").every(2, starting=date(2027, 3, 1)).in_zone(NEW_YORK),
            "03-02T14:00 03-16T13:00 03-30T13:00",
        ),
        (
            monthly(31).every(3, starting="2027-01-01").at("06:00:30"),
            "01-31T06:00:30 04-30T06:00:30 07-31T06:00:30",
        ),
        (daily().every(10, starting=date(2027, 1, 1)), "01-31T00:00 02-10T00:00 02-20T00:00"),
        (rrule("FREQ=WEEKLY;COUNT=2").starting("2027-02-01T08:00Z"), "02-01T08:00 02-08T08:00"),
        (daily().business_days(holidays=["US", "SE"], open=["2027-01-31"]).times(1), "01-31T00:00"),
        (weekly(1, 7), "01-31T00:00 02-01T00:00 02-07T00:00"),
        (weekly(0).times(1), "01-31T00:00"),
        (daily().at(time(9, tzinfo=NEW_YORK)).times(1), "01-29T14:00"),
        (daily().at(time(9, tzinfo=UTC)).times(1), "01-30T09:00"),
        (at(datetime(2027, 1, 29, 21, tzinfo=NEW_YORK)).skip_weekends(), "01-30T02:00"),
        (next_business_day(now=NOON), "02-01T00:00"),
        (next_business_day(time(9, tzinfo=NEW_YORK), now=NOON), "02-01T14:00"),
        (monthly(1), "02-01T00:00 03-01T00:00 04-01T00:00"),
        (monthly(31), "01-31T00:00 02-28T00:00 03-31T00:00"),
        (
            monthly(31).business_days(roll="previous", closed=[date(2027, 3, 31)]).skip_weekends(),
            "02-26T00:00 03-30T00:00 04-30T00:00",
        ),
    ],
)
def test_times(schedule, expected):
    assert times(schedule) == expected


@pytest.mark.parametrize(
    ("now", "zone", "expected"),
    [
        ("2027-01-26T08:00Z", "UTC", "01-27T09:00"),  # Tuesday, before nine: not today.
        (FRIDAY, "UTC", "02-01T09:00"),
        ("2027-01-30T12:00Z", "UTC", "02-01T09:00"),
        ("2027-01-31T23:00Z", "UTC", "02-01T09:00"),
        ("2027-01-31T19:00Z", "Pacific/Auckland", "02-01T20:00"),  # Monday there already.
        ("2027-01-29T02:00Z", "America/Los_Angeles", "01-29T17:00"),  # Thursday there still.
        ("2027-03-26T12:00Z", "Europe/Berlin", "03-29T07:00"),  # The clocks change in between.
    ],
)
def test_next_business_day(now, zone, expected):
    schedule = next_business_day("09:00", now=datetime.fromisoformat(now)).in_zone(zone)
    assert times(schedule, now) == expected


def test_next_business_day_passes_holidays():
    now = datetime(2027, 3, 25, 12, tzinfo=UTC)
    schedule = next_business_day("09:00", now=now).business_days(holidays="DE").in_zone("UTC")
    assert times(schedule, now) == "03-30T09:00"


def test_a_schedule_is_never_changed():
    base = daily()
    base.at("09:00").in_zone("Asia/Tokyo")
    assert base == {"cron": "0 0 * * *"}


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: after(30), "has no unit"),
        (lambda: at(1_900_000_000), "not a time"),
        (lambda: daily().at("9pm"), "24-hour"),
        (lambda: daily().at("24:00"), "24-hour"),
        (lambda: daily().at(time(9, tzinfo=NEW_YORK)).in_zone("UTC"), "is in America/New_York"),
        (lambda: daily().in_zone("UTC").at(time(9, tzinfo=NEW_YORK)), "is in America/New_York"),
        (lambda: weekly(8), "day of the week"),
        (lambda: weekly(True), "day of the week"),
        (lambda: weekly("monkey"), "day of the week"),
        (lambda: next_business_day("09:00", now=datetime(2027, 1, 1)), "time zone"),
    ],
)
def test_what_is_ambiguous_is_refused(build, words):
    with pytest.raises((TypeError, ValueError), match=words):
        build()


def test_bytes_are_not_sent_as_a_json_string():
    with pytest.raises(TypeError, match="data="):
        publish("orders", b'{"expire": 42}')
