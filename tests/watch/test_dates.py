"""Reading a column's values, and finding them again through its index."""

import sqlite3
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from nsq_scheduler.consumers.watch.dates import Dates
from nsq_scheduler.schedules import format_time, parse_time
from nsq_scheduler.settings import WatchRules
from nsq_scheduler.store.watch.database import Unreadable


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2027-07-01 12:00:00", "2027-07-01T10:00:00.000Z"),
        (" 2027-07-01T12:00 ", "2027-07-01T10:00:00.000Z"),
        ("2027-07-01 12:00:00.000001", "2027-07-01T10:00:00.001Z"),
        ("2027-07-01 12:00:00.123456789+00:00", "2027-07-01T12:00:00.124Z"),
        ("2027-07-01T12:00:00Z", "2027-07-01T12:00:00.000Z"),
        ("2027-07-01 12:00:00.123456 +0000 UTC", "2027-07-01T12:00:00.124Z"),
        ("2027-07-01T12:00+01:00[Europe/London]", "2027-07-01T11:00:00.000Z"),
        ("2027-07-01", "2027-06-30T22:00:00.000Z"),
        ("2027-03-28 02:30:00", "2027-03-28T01:00:00.000Z"),  # In the gap.
        ("2027-10-31 02:30:00", "2027-10-31T00:30:00.000Z"),  # In the repeated hour.
        (1800000000, "2027-01-15T08:00:00.000Z"),
        (1800000000.25, "2027-01-15T08:00:00.250Z"),
        ("1800000000001", "2027-01-15T08:00:00.001Z"),
    ],
)
def test_spellings(value, expected):
    assert format_time(Dates("any", WatchRules(timezone="Europe/Berlin")).due(value)) == expected


@pytest.mark.parametrize(
    "value", [None, "", " ", 0, "0", "0000-00-00 00:00:00", "0001-01-01 00:00:00 +0000 UTC"]
)
def test_no_date(value):
    assert Dates("any", WatchRules(timezone="UTC")).due(value) is None


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("03/04/2027", "day or month first"),
        ("2027-07-01 12:00", "timezone"),
        (253402300799, "10 digits"),
        (20270701, "10 digits"),
        (-1, "10 digits"),
        pytest.param("2027-07-01T12:00Z".ljust(900), "255 characters", id="padded"),
    ],
)
def test_what_is_ambiguous_is_refused(value, cause):
    with pytest.raises(ValueError, match=cause):
        Dates("any", WatchRules(timezone=None)).due(value)


def test_a_column_without_a_zone_needs_one():
    with pytest.raises(Unreadable, match="timezone"):
        Dates("wall", WatchRules(timezone=None))


SPELLINGS = [
    lambda t: t.strftime("%Y-%m-%d %H:%M:%S.%f"),
    lambda t: t.strftime("%Y-%m-%dT%H:%M"),
    lambda t: t.strftime("%Y-%m-%d"),
    lambda t: t.strftime("%Y-%m-%d 02:30:00"),
    lambda t: t.astimezone(UTC).strftime("%Y-%m-%dT%H:%MZ"),
    lambda t: t.astimezone(timezone(-timedelta(hours=3, minutes=30))).isoformat(),
    lambda t: int(t.timestamp()),
    lambda t: int(t.timestamp() * 1000),
]
CHANGES = [parse_time("2027-03-28T01:00Z"), parse_time("2027-10-31T01:00Z")]


@given(
    st.sampled_from(CHANGES),
    st.integers(-(10**8), 10**8),
    st.integers(0, 10**7),
    st.integers(0, 10**7),
)
@example(CHANGES[0], 0, 1, 0)
def test_the_spans_around_a_date_hold_it(change, shift, before, after):
    moment = datetime.fromtimestamp((change + shift) / 1000, ZoneInfo("Europe/Berlin"))
    database = sqlite3.connect(":memory:")
    for spelling in SPELLINGS:
        dates, value = Dates("any", WatchRules(timezone="Europe/Berlin")), spelling(moment)
        due = dates.due(value)
        inside = "SELECT :value >= :low AND :value < :high"
        assert any(
            database.execute(inside, {"value": value, "low": low, "high": high}).fetchone()[0]
            for low, high, _ in dates.spans(due - max(before, 1), due + after)
        ), value
    database.close()
