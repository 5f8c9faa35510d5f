"""What Go, Java and other schedulers write."""

import json

import pytest

from nsq_scheduler.actions.http import Http
from nsq_scheduler.errors import Invalid
from nsq_scheduler.model.catalog import Catalog
from nsq_scheduler.schedules import format_time, parse_duration, parse_time

from .helpers import NOW, refusal, schedule, upcoming

NEVER_SET = "0001-01-01T00:00:00Z"
GO_STRUCT = {
    **dict.fromkeys(("after", "every", "max_runs", "jitter", "grace"), 0),
    **dict.fromkeys(("at", "start_at", "end_at"), NEVER_SET),
    **dict.fromkeys(("cron", "timezone", "misfire", "short_months"), ""),
    "business_days": False,
}


@pytest.mark.parametrize(
    "fields",
    [
        {"after": "15m"},
        {"after": 0},
        {"at": "2027-03-04T09:00:00Z"},
        {"every": "1h", "max_runs": 3},
        {"cron": "0 9 * * *", "misfire": "skip"},
    ],
)
def test_zero_values_are_left_out(fields):
    assert schedule(**GO_STRUCT | fields) == schedule(**fields)


def test_zero_values_in_business_days():
    empty = {"roll": "", "weekend": None, "holidays": "", "closed": None}
    filled = schedule(every="1h", business_days=empty | {"holidays": "US"})
    assert filled == schedule(every="1h", business_days={"holidays": "US"})
    assert "every field is empty" in refusal(every="1h", business_days=empty).message


@pytest.mark.parametrize("value", [None, "", 0])
def test_an_unknown_field_is_an_error_even_when_empty(value):
    assert refusal(cron="0 9 * * mon", wed=value).field == "wed"
    assert refusal(after="1h", wed=value).field == "wed"


@pytest.mark.parametrize(
    ("nanoseconds", "meant"),
    [(10**9, "1s"), (30 * 10**9, "30s"), (9 * 10**11, "15m"), (864 * 10**11, "1d"), (3e10, "30s")],
)
def test_nanoseconds_are_refused(nanoseconds, meant):
    assert refusal(after=nanoseconds).message.endswith(f'write "{meant}"')


def test_long_durations_that_are_not_nanoseconds():
    assert parse_duration(54 * 10**9) == parse_duration("625d")
    assert parse_duration(10**11 - 1) == 10**11 - 1
    assert parse_duration("1000000s") == 10**9


def test_an_action_reads_back_whatever_its_durations_look_like():
    catalog = Catalog({"http": Http})
    action = {"type": "http", "url": "https://example.com/", "retry": {"max_delay": 10**9}}
    assert catalog.read(json.dumps(action)).retry.max_delay == 10**9
    with pytest.raises(Invalid, match="nanoseconds"):
        catalog.split(json.dumps(action).encode())
    given, _ = catalog.split(json.dumps(action | {"retry": {"max_delay": "1000000s"}}).encode())
    assert catalog.split(given.spec.encode())[0].retry.max_delay == 10**9


@pytest.mark.parametrize(
    "text",
    [
        "2027-03-04 08:00:00 +0000 UTC",
        "2027-03-04 09:00:00 +0100 CET",
        "2027-03-04 05:00:00 -0300 -03",
        "2027-03-04 13:45:00 +0545 +0545",
        "2027-03-04 08:00:00 +0000 UTC m=+900.000012345",
        "2027-03-04T08:00Z[UTC]",
        "2027-03-04T08:00:00Z[Europe/Paris]",
        "2027-03-04T09:00+01:00[!Europe/Paris]",
        "2027-03-04T09:00+01:00[GMT+01:00]",
        "2027-03-04T05:00[America/Argentina/Buenos_Aires]",
    ],
)
def test_printed_times(text):
    assert format_time(parse_time(text, "Asia/Tokyo")) == "2027-03-04T08:00:00.000Z"


def test_a_zone_abbreviation_alone_is_not_guessed():
    assert "cannot read" in refusal(at="2027-03-04 09:00:00 CST").message


@pytest.mark.parametrize(
    ("cron", "hint"),
    [
        ("0 18 ? * MON-FRI *", "EventBridge"),
        ("0 12 1 * * 2027-2030", "EventBridge"),
        ("cron(0 12 * * ? *)", "the year"),
        ("0 9 * * 1-5 UTC", '"timezone": "UTC"'),
        ("0 0 9 * * * america/new_york", '"timezone": "America/New_York"'),
        ("@daily Europe/Paris", '"timezone": "Europe/Paris"'),
    ],
)
def test_cron_of_other_schedulers(cron, hint):
    assert hint in refusal(cron=cron).message


@pytest.mark.parametrize("zone", [{}, {"timezone": "UTC"}])
def test_the_last_microsecond_of_a_day_is_not_the_next_day(zone):
    times = upcoming(cron="@daily", end_at="2027-01-02T23:59:59.999999Z", **zone)
    assert times == ["2027-01-02T00:00"]


def test_jitter_stops_at_end_at():
    end = NOW + 60_000
    jittery = schedule(every="1m", jitter="1h", end_at=end)
    delays = {jittery.delay(str(number), NOW) for number in range(200)}
    assert max(delays) <= 60_000
    assert len(delays) > 150
    assert jittery.delay("last", end) == 0
