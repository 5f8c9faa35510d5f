import pytest

from nsq_scheduler.schedules import Schedule, read_schedule

from .helpers import NOW, refusal, schedule, upcoming

START = {"start_at": "2027-01-05T09:00Z"}  # A Tuesday.


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("FREQ=DAILY", "At 09:00 every day"),
        ("FREQ=DAILY;INTERVAL=3;BYHOUR=9,17", "At 09:00 and 17:00 every 3 days"),
        ("FREQ=DAILY;INTERVAL=2;BYDAY=MO,FR", "At 09:00 on Monday and Friday, every 2 days"),
        ("FREQ=WEEKLY", "At 09:00 on Tuesday"),
        (
            "FREQ=MONTHLY;BYDAY=2TU,-1FR",
            "At 09:00 on the second Tuesday of the month and the last Friday of the month",
        ),
        ("FREQ=MONTHLY;BYMONTHDAY=1,-1", "At 09:00 on the 1st and last day of the month"),
        (
            "FREQ=MONTHLY;BYMONTHDAY=13;BYDAY=FR",
            "At 09:00 on the 13th of the month, but only if that is Friday",
        ),
        ("FREQ=YEARLY;INTERVAL=2", "At 09:00 on the 5th of the month, in January, every 2 years"),
        ("FREQ=YEARLY;BYDAY=20MO", "At 09:00 on the 20th Monday of the year"),
        ("FREQ=YEARLY;BYYEARDAY=111", "At 09:00 on the 111th day of the year"),
        ("FREQ=YEARLY;BYWEEKNO=20;BYDAY=MO", "At 09:00 on Monday in the 20th week of the year"),
        ("FREQ=HOURLY;INTERVAL=5;BYDAY=SA", "Every 5 hours by the clock, at minute 0, on Saturday"),
        (
            "FREQ=MINUTELY;INTERVAL=20;BYHOUR=9,10,11",
            "Every 20 minutes by the clock, only in hours 9 to 11",
        ),
        ("FREQ=DAILY;UNTIL=20270301", "At 09:00 every day, up to 2027-03-01"),
    ],
)
def test_descriptions(rule, words):
    assert schedule(rrule=rule, **START).description == f"{words}, from 2027-01-05 09:00 (UTC)"


@pytest.mark.parametrize(
    ("fields", "remark"),
    [
        ({"rrule": "FREQ=MONTHLY;BYMONTHDAY=31"}, "if a month lacks the day, it is left out"),
        ({"rrule": "FREQ=WEEKLY;INTERVAL=2;WKST=SU"}, "weeks begin on Sunday"),
        ({"rrule": "FREQ=DAILY\nRDATE:20270301T120000Z"}, "also on 2027-03-01 12:00"),
        ({"every": "2w", "timezone": "America/Chicago"}, "that is elapsed time, so the local"),
    ],
)
def test_remarks(fields, remark):
    assert f"; {remark}" in schedule(**fields, **START).description


@pytest.mark.parametrize(
    "pasted",
    [
        "DTSTART;TZID=Europe/Paris:20270105T090000\r\nRRULE:FREQ=WEEKLY;BYDAY=TU,TH\r\n",
        'dtstart;tzid="europe/paris":20270105t090000 rrule:byday=th, tu; freq=weekly;',
        "DTSTART;TZID=Europe/Paris:20270105T090000\nRRULE:FREQ=WEEKLY;BY\r\n DAY=TU,TH;WKST=MO",
        "\n    RRULE:FREQ=WEEKLY;INTERVAL=1;BYDAY=TU,TH\n    "
        "DTSTART;TZID=Europe/Paris:20270105T090000",
        r"DTSTART;TZID=Europe/Paris:20270105T090000\nFREQ=WEEKLY;BYDAY=TU,TH",
    ],
)
def test_pasted_lines_are_the_same_schedule(pasted):
    plain = schedule(rrule="FREQ=WEEKLY;BYDAY=TU,TH", start_at="2027-01-05T09:00[Europe/Paris]")
    assert schedule(rrule=pasted) == plain
    assert plain.timezone == "Europe/Paris"


def test_listed_dates_in_any_zone_read_back():
    text = """DTSTART;TZID=Europe/Paris:20270105T090000
        RRULE:FREQ=DAILY;UNTIL=20270109T080000Z
        EXDATE;TZID=America/New_York:20270106T030000
        EXDATE;TZID=Europe/Paris:20270107T090000,20270108T100000
        RDATE;VALUE=DATE:20270201"""
    days = [time[5:] for time in upcoming(9, rrule=text)]
    assert days == ["01-05T08:00", "01-08T08:00", "01-09T08:00", "02-01T08:00"]
    assert schedule(**schedule(rrule=text).as_json()) == schedule(rrule=text)


@pytest.mark.parametrize(
    "zone", ["W. Europe Standard Time", '"w. europe standard time"', "W. Europe\r\n  Standard Time"]
)
def test_windows_names_of_zones(zone):
    pasted = schedule(rrule=f"DTSTART;TZID={zone}:20270105T090000\r\nRRULE:FREQ=DAILY")
    given = {"start_at": "2027-01-05 09:00", "timezone": "W. Europe Standard Time"}
    assert pasted == schedule(rrule="FREQ=DAILY", **given)
    assert pasted.timezone == "Europe/Berlin"
    assert upcoming(1, at="2027-01-05T09:00[W. Europe Standard Time]") == ["2027-01-05T08:00"]


@pytest.mark.parametrize(
    ("more", "start", "times"),
    [
        ("", "05:00", ["05:00", "05:30", "06:00", "06:30", "07:00"]),
        ("", "05:30", ["05:30", "06:00", "06:30", "07:00", "07:30"]),
        (";COUNT=2", "05:00", ["05:00", "05:30"]),
        (";COUNT=3", "05:00", ["05:00", "05:30", "06:00"]),
        (";COUNT=2", "06:30", ["06:30", "07:00"]),
        (";UNTIL=20271107T060000Z", "05:00", ["05:00", "05:30", "06:00"]),
        (";BYHOUR=1,2,3", "05:00", ["05:00", "05:30", "07:00", "07:30", "08:00"]),
    ],
)
def test_a_frequent_rule_goes_on_through_a_repeated_hour(more, start, times):
    """New York has 01:00 to 02:00 twice, from 05:00 UTC."""
    rule = f"FREQ=MINUTELY;INTERVAL=30{more}"
    fields = {"rrule": rule, "start_at": f"2027-11-07T{start}Z", "timezone": "America/New_York"}
    assert [time[11:] for time in upcoming(5, **fields)] == times


def test_a_stored_rule_is_not_validated_again():
    slow_count = Schedule(rrule="FREQ=HOURLY;COUNT=100000", start_at=NOW)
    last = NOW + 99_999 * 3_600_000
    assert [slow_count.next_time(time, 0) for time in (last - 1, last)] == [last, None]
    whole_week = Schedule(rrule="FREQ=YEARLY;BYWEEKNO=20")
    assert len(whole_week.times_between(NOW, NOW + 200 * 86_400_000, 0, 99)) == 7
    assert refusal(rrule=whole_week.rrule).field == "start_at"


def test_plain_and_numbered_weekdays_add_up():
    times = upcoming(3, rrule="FREQ=MONTHLY;BYDAY=MO,1TU")
    assert times == ["2027-01-04T00:00", "2027-01-05T00:00", "2027-01-11T00:00"]


def test_a_leap_day_in_other_years():
    fields = {"rrule": "FREQ=YEARLY", "start_at": "2024-02-29T09:00Z"}
    assert upcoming(2, **fields) == ["2028-02-29T09:00", "2032-02-29T09:00"]
    assert upcoming(2, **fields, short_months="last") == ["2027-02-28T09:00", "2028-02-29T09:00"]


def test_a_start_long_ago_keeps_its_phase():
    rule = "FREQ=SECONDLY;INTERVAL=7"
    subject = schedule(rrule=rule, start_at="2007-01-01T00:00:03Z")
    time = subject.first_time(1_800_000_000_000)
    assert (time - subject.start_at) % 7000 == 0
    assert 0 < time - 1_800_000_000_000 <= 7000


def test_a_start_that_the_clocks_skip():
    fields = {"start_at": "2027-03-28 02:30", "timezone": "Europe/Berlin"}
    assert "the clocks skip" in refusal(rrule="FREQ=DAILY", **fields).message
    times = upcoming(2, rrule="FREQ=DAILY;BYHOUR=2;BYMINUTE=30", **fields)
    assert times == ["2027-03-28T01:00", "2027-03-29T00:30"]


def test_times_that_differ_each_day_skip_closed_days():
    fields = {"rrule": "FREQ=HOURLY;INTERVAL=19", "start_at": "2027-01-01T10:00Z"}
    assert upcoming(2, **fields, business_days=True) == ["2027-01-01T10:00", "2027-01-04T14:00"]
    assert refusal(**fields, business_days={"roll": "next"}).field == "business_days.roll"


@pytest.mark.parametrize(
    ("rule", "field", "words"),
    [
        ("every tuesday", "rrule", "expected parts as in"),
        ("FREQ=FORTNIGHTLY", "rrule", "FREQ must be one of"),
        ("FREQ=DAILY;BYDAYS=MO", "rrule", "did you mean 'byday'"),
        ("FREQ=DAILY;INTERVAL=0", "rrule", "INTERVAL: expected 1 to"),
        ("FREQ=DAILY;BYHOUR=24", "rrule", "BYHOUR: expected 0 to 23"),
        ("FREQ=DAILY;BYHOUR=1;BYHOUR=2", "rrule", "given twice"),
        ("FREQ=MONTHLY;BYMONTHDAY=0", "rrule", "from the end"),
        ("FREQ=MONTHLY;BYDAY=6MO", "rrule", "5 times at most"),
        ("FREQ=WEEKLY;BYMONTHDAY=1", "rrule", "cannot go with FREQ=WEEKLY"),
        ("FREQ=DAILY;COUNT=2;UNTIL=20280101", "rrule", "not both"),
        ("FREQ=DAILY;COUNT=99999", "rrule", "within 100 years"),
        ("FREQ=DAILY;UNTIL=20270230", "rrule", "not a real time"),
        ("FREQ=DAILY\nFREQ=WEEKLY", "rrule", "expected one rule"),
        ("FREQ=DAILY\nEXRULE:FREQ=WEEKLY", "rrule", "EXRULE is not supported"),
        ("RRULE:FREQ=DAILY EXRULE:FREQ=WEEKLY", "rrule", "EXRULE is not supported"),
        ("DTSTART;TZID=Middle Earth Time:20270105 FREQ=DAILY", "rrule", "'Middle Earth Time'"),
        ("FREQ=HOURLY;COUNT=99999", "rrule", "within 10 years"),
        ("FREQ=DAILY\nRDATE:20200101T000000", "rrule", "before the start"),
        ("DTSTART:20270106T090000Z\nRRULE:FREQ=DAILY", "start_at", "differs"),
        ("FREQ=DAILY;UNTIL=20200101", "", "can never fire"),
        ("FREQ=SECONDLY;BYMONTH=2;BYMONTHDAY=30", "", "can never fire"),
        ("FREQ=HOURLY;INTERVAL=24;BYHOUR=3", "", "can never fire"),
        ("FREQ=DAILY;INTERVAL=7;BYDAY=MO;COUNT=3", "", "can never fire"),
        ("FREQ=WEEKLY;BYDAY=MO;BYSETPOS=2", "", "can never fire"),
    ],
)
def test_refusals(rule, field, words):
    error = refusal(rrule=rule, **START)
    assert (error.field, words in error.message) == (field, True), error


def test_a_rule_that_needs_no_start():
    assert upcoming(2, rrule="FREQ=MINUTELY;INTERVAL=15") == [
        "2027-01-01T00:15",
        "2027-01-01T00:30",
    ]
    assert (
        read_schedule('{"rrule": "FREQ=DAILY;BYHOUR=9"}').description == "At 09:00 every day (UTC)"
    )
    for rule in ("FREQ=WEEKLY", "FREQ=DAILY;COUNT=2", "FREQ=HOURLY;INTERVAL=5"):
        assert refusal(rrule=rule).field == "start_at"
