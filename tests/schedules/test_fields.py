"""What a schedule may say, and its canonical text."""

import json
import os
import subprocess
import sys

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nsq_scheduler.errors import Invalid
from nsq_scheduler.schedules import Schedule, preview, read_schedule

from .helpers import NOW, refusal, schedule

DAILY = {"cron": "@daily"}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"every": "1h"}, {"every": 3600000, "timezone": "utc", "jitter": 0, "cron": None}),
        ({"after": 0}, {"misfire": "ONCE", "grace": "60s", "after": "0s", "business_days": False}),
        ({"cron": "0 9 * * mon"}, {"cron": " 0\t9 *  * MON\n"}),
        ({"at": NOW, "timezone": "CET"}, {"timezone": "cet", "at": "2027-01-01 01:00"}),
        ({"at": "1970-01-01T00:00Z"}, {"at": "1970-01-01", "timezone": "UTC"}),
        (
            DAILY | {"business_days": True},
            {"cron": "@DAILY", "business_days": {"roll": "Next", "weekend": ["Sunday", "SAT"]}},
        ),
        (
            {"every": "1h", "business_days": True},
            {"every": "PT1H", "business_days": {"roll": "skip", "holidays": None}},
        ),
        (
            DAILY | {"business_days": {"holidays": "DE-BY", "closed": ["2027-01-01"]}},
            DAILY | {"business_days": {"closed": ["2027-01-01"] * 2, "holidays": "deu-by"}},
        ),
    ],
)
def test_spellings_are_one_schedule(one, other):
    first = schedule(**one)
    assert schedule(**other) == first
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(first), type=Schedule) == first
    assert schedule(**first.as_json()) == first


def test_the_stored_and_the_readable_form():
    hourly = schedule(end_at="2027-01-01T01:00+01:00", every="90 minutes", misfire="once")
    stored = msgspec.msgpack.decode(msgspec.msgpack.encode(hourly))
    assert stored[:7] == [None, None, 5_400_000, None, "UTC", None, NOW]
    assert stored[7:] == [None, 0, "once", 60_000, None, "", None, None, ""]
    assert hourly.as_json() == {"every": "1h30m", "end_at": "2027-01-01T00:00:00.000Z"}


def business(**rules):
    return DAILY | {"business_days": rules}


@pytest.mark.parametrize(
    ("fields", "field", "cause"),
    [
        ({}, "", "one of after, at, every, cron and rrule"),
        ({"evry": "1h"}, "evry", "did you mean 'every'"),
        ({"every": 99}, "every", "at least 100 ms"),
        ({"every": "1h", "max_runs": -1}, "max_runs", "greater than or equal to 1"),
        ({"every": "1h", "max_runs": True}, "max_runs", "integer"),
        ({"every": "1h", "misfire": "never"}, "misfire", "'once', 'all' or 'skip'"),
        ({"every": "1h", "misfire": "skip", "grace": "0s"}, "grace", "above 0"),
        ({"every": "1h", "short_months": "last"}, "short_months", "only to cron"),
        ({"every": "1h", "start_at": NOW + 1, "end_at": NOW}, "end_at", "before start_at"),
        ({"every": "1h", "start_at": "soon", "timezone": "UTC"}, "start_at", "cannot read"),
        ({"every": "1h", "business_days": {"roll": "next"}}, "business_days.roll", "only skip"),
        ({"at": NOW, "end_at": NOW}, "end_at", "only to every, cron"),
        ({"at": "2027-01-01", "timezone": "Europe/Berln"}, "timezone", "Europe/Berlin"),
        ({"cron": "0 24 * * *"}, "cron", "hour field: expected 0 to 23"),
        ({"cron": "0 0 1,,2 * *"}, "cron", "day-of-month field: cannot read"),
        ({"cron": "H(0-9) * * * *"}, "cron", "use jitter"),
        ({"cron": "0 0 * * FRI#6"}, "cron", "1 to 5"),
        ({"cron": "0 0 * * L"}, "cron", "needs a weekday"),
        ({"cron": "0 0 0 ? * 6L"}, "cron", "Quartz"),
        ({"cron": "0 0 31W 2,4 *"}, "cron", "never fire"),
        ({"cron": "@dayly"}, "cron", "did you mean '@daily'"),
        ({"cron": "@every 5m"}, "cron", '{"every": "5m"}'),
        ({"cron": "CRON_TZ=UTC 0 0 * * *"}, "cron", "timezone field"),
        ({"cron": "1," * 500 + "1 * * * *"}, "cron", "1000 characters"),
        ({"cron": f"0 0 {'W,'.join(map(str, range(1, 14)))}W * *"}, "cron", "at most 12"),
        (DAILY | {"business_days": "yes"}, "business_days", "true, false or an object"),
        (business(holiday="US"), "business_days.holiday", "did you mean 'holidays'"),
        (business(holidays="XX"), "business_days.holidays", "unknown country"),
        (business(holidays="DE-XX"), "business_days.holidays", "unknown subdivision"),
        (business(weekend="sun"), "business_days.weekend", "a list"),
        (business(weekend=["sat", "snu"]), "business_days.weekend.1", "unknown day"),
        (business(closed=["24/12/2027"]), "business_days.closed.0", "2027-12-24"),
        (business(closed=["2027-02-30"]), "business_days.closed.0", "range"),
        (business(closed=["2027-01-01"] * 1001), "business_days.closed", "at most 1000"),
        (
            business(weekend=["mon", "tue", "wed", "thu", "fri", "sat", "sun"]),
            "business_days.weekend",
            "must be open",
        ),
    ],
)
def test_refusals_name_the_field_and_cause(fields, field, cause):
    error = refusal(**fields)
    assert error.field == field
    assert cause in error.message


@pytest.mark.parametrize(
    "text", ["", "{", "null", '"15m"', "[" * 500, b"\xff", " " * 70_000 + '{"after": 1}'], ids=len
)
def test_text_that_is_no_schedule(text):
    with pytest.raises(Invalid):
        read_schedule(text)


TERMS = st.sampled_from([*"****?017L,-W#é²", "31", "LW", "5L", "1#5", "2/3", "5-1", "*/0", "FEB"])
TIMES = st.sampled_from([NOW, "1970-01-01", "9000-12-31 23:59", "9000-12-31T23:59:59.999Z"])
SPANS = st.sampled_from([0, 100, "7d", "2500000d"])
RULES = st.fixed_dictionaries({"roll": st.sampled_from(["next", "previous", "skip"])})


@settings(derandomize=True, database=None, deadline=None, max_examples=600)
@given(
    st.one_of(
        st.fixed_dictionaries({"cron": st.lists(TERMS, min_size=5, max_size=6).map(" ".join)}),
        st.fixed_dictionaries({"cron": st.just("* * * * *"), "start_at": TIMES}),
        st.fixed_dictionaries({"every": SPANS}, optional={"start_at": TIMES, "end_at": TIMES}),
        st.fixed_dictionaries({"after": SPANS}),
        st.fixed_dictionaries({"at": TIMES}),
    ),
    st.sampled_from(["UTC", "Pacific/Kiritimati", "America/Adak"]),
    st.booleans() | RULES,
)
def test_odd_schedules_work_or_are_refused(when, timezone, rules):
    try:
        odd = schedule(**when, timezone=timezone, business_days=rules)
        _, times = preview(odd, NOW)
    except Invalid:
        return
    assert times == sorted(set(times))
    assert times[0] >= 0
    assert schedule(**odd.as_json()) == odd


def test_another_host_gives_the_same_answers_and_loads_no_holidays():
    text = json.dumps({"cron": "0 9 * * *", "start_at": NOW, "jitter": "1h", "business_days": True})
    program = f"""
import sys
from nsq_scheduler.schedules import preview, read_schedule
schedule = read_schedule({text!r})
print((preview(schedule, {NOW}), schedule.delay("a", {NOW}), "holidays" in sys.modules))
"""
    host = os.environ | {"TZ": "XYZ-14", "PYTHONTZPATH": ""}
    output = subprocess.check_output([sys.executable, "-c", program], env=host, text=True)
    here = read_schedule(text)
    assert output.strip() == repr((preview(here, NOW), here.delay("a", NOW), False))
