"""Durations, times and zones, as people write them."""

from datetime import UTC, date, datetime, timedelta
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from nsq_scheduler.schedules import (
    Timezone,
    format_duration,
    format_time,
    parse_duration,
    parse_time,
)

NINE = 1_804_150_800_000  # 2027-03-04T09:00Z


@pytest.mark.parametrize(
    "written",
    [
        *(5_400_000, 5_400_000.0, 5_399_999.1, timedelta(minutes=90)),
        *("90m", " 90 MIN ", "1H30M", "1h 30m", "1 hour, 30 minutes", "1 hr and 30 mins", "1.5h"),
        *("5400s", "5400000ms", "PT1H30M", "pt90m", "P0DT1,5H", "PT5399.9999S", "1\u00a0h 30 m"),
    ],
)
def test_ninety_minutes(written):
    assert parse_duration(written) == 5_400_000


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (True, "boolean"),
        (-1, "negative"),
        ("-5m", "negative"),
        ("1500", "no unit"),
        ("P1M", "months"),
        ("P1Y", "months"),
        ("2mo", "months"),
        ("1y2d", "months"),
        ("5 fortnights", "unknown unit"),
        (10**400, "9000"),
        (float("inf"), "9000"),
        (float("nan"), "9000"),
        ("9999999999d", "9000"),
        *[(text, "cannot read") for text in ("", "P", "PT", "1h30", "10:30", "1,5h", "in 5m")],
        *[(value, "expected") for value in (None, [], "1s" * 1000)],
    ],
    ids=lambda value: repr(value)[:20],
)
def test_bad_durations(written, cause):
    with pytest.raises(ValueError, match=cause):
        parse_duration(written)


@pytest.mark.parametrize(
    "written",
    [
        *(NINE, NINE - 0.5, datetime(2027, 3, 4, 9, tzinfo=UTC), datetime(2027, 3, 4, 10)),
        *("2027-03-04T09:00:00.000Z", "2027-03-04t09:00z", " 2027-03-04 09:00:00 UTC\n"),
        *("2027-03-04T10:00+01:00", "2027-03-04 04:00:00 -0500", "2027-03-04T11+02"),
        *("20270304T090000Z", "2027-W09-4T09:00Z", "2027-03-04 9:00Z", "2027-03-04 10:00"),
        *("2027-03-04T08:59:59.999000001Z", "2027-03-04T08:59:59,9995Z"),
    ],
)
def test_nine_o_clock(written):
    assert parse_time(written, "europe/berlin") == NINE


@pytest.mark.parametrize(
    ("local", "utc"),
    [
        ("2027-03-28 02:30", "2027-03-28T01:00:00.000Z"),  # In the gap.
        ("2027-10-31 02:30", "2027-10-31T00:30:00.000Z"),  # Repeated.
        ("2027-07-01", "2027-06-30T22:00:00.000Z"),
        (date(2027, 7, 1), "2027-06-30T22:00:00.000Z"),
        ("9000-07-01 12:00:00.25", "9000-07-01T10:00:00.250Z"),
    ],
)
def test_local_times(local, utc):
    assert format_time(parse_time(local, "Europe/Berlin")) == utc


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (False, "boolean"),
        (NINE / 1000, "seconds"),
        (NINE * 1000, "9000"),
        (-5, "1970"),
        ("20270304", "digits in a string"),
        ("4.3.2027", "day or month first"),
        ("2027-02-30T00:00Z", "not a real time"),
        ("2027-03-04T25:00Z", "not a real time"),
        ("9001-01-01T00:00Z", "9000"),
        ("9999-12-31T23:59", "9000"),
        ("0001-01-01T00:00", "1970"),
        *[(text, "cannot read") for text in ("", "noon", "2027-03-04+01:00", "2027-03-04T09.5Z")],
    ],
)
def test_bad_times(written, cause):
    with pytest.raises(ValueError, match=cause):
        parse_time(written, "America/New_York")


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(0, parse_time("9000-12-31T23:59:59.999Z")))
def test_output_parses_back(ms):
    assert parse_time(format_time(ms)) == ms
    assert parse_duration(format_duration(ms)) == ms


def test_rfc_3339_is_read_like_any_other_spelling():
    def outcome(text, round_up):
        try:
            return parse_time(text, round_up=round_up)
        except ValueError as error:
            return str(error).lower()

    for *parts, round_up in product(
        ("2027-03-04T", "2027-02-30 ", "1970-01-01T", "1969-12-31T", "9000-12-31T", "0001-01-01T"),
        ("00:00:00", "23:59:59", "23:59:60", "24:00:00"),
        ("", ".5", ".999", ".9991", ".120000", ".000001", ".000000001", ".1230000000001", "."),
        ("Z", "+00:00", "-00:00", "+05:45", "-23:59", "+24:00", "+01:60"),
        (True, False),
    ):
        text = "".join(parts)
        # The space keeps it off the short road.
        assert outcome(text, round_up) == outcome(f" {text}", round_up), text


@pytest.mark.parametrize("written", ["america/new_york", " AMERICA/NEW YORK "])
def test_zone_names(written):
    assert TypeAdapter(Timezone).validate_python(written) == "America/New_York"


@pytest.mark.parametrize("written", ["localtime", "../zones", "Europe", "GMT+2", "+02:00", "", 2])
def test_bad_zones(written):
    with pytest.raises(ValueError, match="expected an IANA name"):
        TypeAdapter(Timezone).validate_python(written)
