"""Schedules that people write, with the words, times and errors that they get."""

import pytest

from .helpers import refusal, schedule, upcoming

ACCEPTED = [
    ({"after": "15m"}, "Once, after 15 minutes", ["2027-01-01T00:15"]),
    (
        {"after": "10m", "max_wait": "1h"},
        "Once, after 10 minutes; at most 1 hour after the first start",
        ["2027-01-01T00:10"],
    ),
    (
        {"at": "2027-03-04 09:00", "timezone": "Europe/Berlin"},
        "Once, at 2027-03-04 09:00 (Europe/Berlin)",
        ["2027-03-04T08:00"],
    ),
    (
        {"every": "90m", "max_runs": 2},
        "Every 1 hour 30 minutes, at most 2 times",
        ["2027-01-01T01:30", "2027-01-01T03:00"],
    ),
    (
        {"cron": "0 9 * * MON-FRI", "timezone": "Asia/Tokyo"},
        "At 09:00 on Monday to Friday (Asia/Tokyo)",
        ["2027-01-04T00:00", "2027-01-05T00:00"],
    ),
    (
        {"cron": "*/25 * * * *"},
        "At minutes 0, 25 and 50 of every hour (UTC)",
        ["2027-01-01T00:25", "2027-01-01T00:50", "2027-01-01T01:00"],
    ),
    (
        {"cron": "0 12 13 * FRI"},
        "At 12:00 on the 13th of the month or on Friday (UTC)",
        ["2027-01-01T12:00", "2027-01-08T12:00", "2027-01-13T12:00"],
    ),
    (
        {"cron": "0 12 */10 * MON"},
        "At 12:00 on the 1st, 11th, 21st and 31st of the month, but only if that is Monday (UTC)",
        ["2027-01-11T12:00", "2027-02-01T12:00"],
    ),
    (
        {"cron": "0 18 LW * *"},
        "At 18:00 on the last weekday of the month (UTC)",
        ["2027-01-29T18:00", "2027-02-26T18:00"],
    ),
    (
        {"cron": "0 6 30 * *"},
        "At 06:00 on the 30th of the month (UTC)",
        ["2027-01-30T06:00", "2027-03-30T06:00"],
    ),
    (
        {"cron": "0 6 30 * *", "short_months": "last"},
        "At 06:00 on the 30th of the month (the last day in a shorter month) (UTC)",
        ["2027-01-30T06:00", "2027-02-28T06:00"],
    ),
    (
        {"cron": "30 2 28 3 *", "timezone": "Europe/Berlin"},
        "At 02:30 on the 28th of the month, in March (Europe/Berlin)",
        ["2027-03-28T01:00", "2028-03-28T00:30"],
    ),
    (
        {"cron": "*/30 2 28 3 *", "timezone": "Europe/Berlin"},
        "At 02:00 and 02:30 on the 28th of the month, in March (Europe/Berlin)",
        ["2028-03-28T00:00", "2028-03-28T00:30"],
    ),
    (
        {
            "rrule": "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU",
            "start_at": "2027-03-02 09:00",
            "timezone": "America/Chicago",
        },
        "At 09:00 on Tuesday, every 2 weeks, from 2027-03-02 09:00 (America/Chicago)",
        ["2027-03-02T15:00", "2027-03-16T14:00"],
    ),
    (
        {
            "rrule": "FREQ=MONTHLY;INTERVAL=3",
            "start_at": "2027-01-31T06:00Z",
            "short_months": "last",
        },
        "At 06:00 on the 31st of the month, every 3 months, from 2027-01-31 06:00 (UTC); if a"
        " month lacks the day, its last day stands in",
        ["2027-01-31T06:00", "2027-04-30T06:00"],
    ),
    (
        {"rrule": "FREQ=YEARLY;BYWEEKNO=20", "start_at": "2027-05-19"},
        "At 00:00 on Wednesday in the 20th week of the year, from 2027-05-19 00:00 (UTC)",
        ["2027-05-19T00:00", "2028-05-17T00:00"],
    ),
    (
        {"rrule": "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYHOUR=17;BYSETPOS=-2"},
        "At 17:00 on Monday to Friday, but only the second to last of those times in each "
        "month (UTC)",
        ["2027-01-28T17:00", "2027-02-25T17:00"],
    ),
    (
        {
            "rrule": "DTSTART;TZID=Europe/Paris:20270104T090000\n"
            "RRULE:FREQ=DAILY;COUNT=3\nEXDATE:20270105"
        },
        "At 09:00 every day, 3 times, from 2027-01-04 09:00 (Europe/Paris); not on 2027-01-05",
        ["2027-01-04T08:00", "2027-01-06T08:00"],
    ),
    (
        {"cron": "0 9 1 * *", "business_days": {"holidays": "NYSE"}},
        "At 09:00 on the 1st of the month (UTC); a time on a Saturday, a Sunday or a market "
        "holiday in NYSE moves to the next business day",
        ["2027-01-04T09:00", "2027-02-01T09:00"],
    ),
    (
        {"cron": "0 9 29 3 *", "business_days": {"holidays": "GB"}},
        "At 09:00 on the 29th of the month, in March (UTC); a time on a Saturday, a Sunday or"
        " a nationwide public holiday in GB moves to the next business day; regional holidays"
        " count only with a subdivision: GB-ENG, GB-NIR, GB-SCT or GB-WLS",
        ["2027-03-29T09:00"],
    ),
    (
        {"cron": "0 17 L * *", "business_days": {"roll": "previous"}},
        "At 17:00 on the last day of the month (UTC); a time on a Saturday or a Sunday moves "
        "to the previous business day",
        ["2027-01-29T17:00", "2027-02-26T17:00"],
    ),
    (
        {"every": "18h", "business_days": True},
        "Every 18 hours (UTC); a time on a Saturday or a Sunday is skipped",
        ["2027-01-01T18:00", "2027-01-04T00:00"],
    ),
    (
        {"after": "36h", "business_days": True},
        "Once, after 1 day 12 hours (UTC); a time on a Saturday or a Sunday moves to the next"
        " business day",
        ["2027-01-04T12:00"],
    ),
    (
        {"after": "22h", "window": {"hours": "08:00-21:00"}},
        "Once, after 22 hours (UTC); a time outside 08:00-21:00 moves to the next opening",
        ["2027-01-02T08:00"],
    ),
    (
        {"cron": "0 3,6,12 * * *", "window": {"hours": "08:00-21:00"}},
        "At 03:00, 06:00 and 12:00 every day (UTC); a time outside 08:00-21:00 moves to the "
        "next opening",
        ["2027-01-01T08:00", "2027-01-01T12:00", "2027-01-02T08:00"],
    ),
    (
        {"every": "5h", "window": {"hours": "22:00-06:00"}},
        "Every 5 hours (UTC); a time outside 22:00-06:00 is skipped",
        ["2027-01-01T05:00", "2027-01-02T01:00"],
    ),
    (
        {"after": "22h", "window": {"hours": "08:00-21:00"}, "business_days": True},
        "Once, after 22 hours (UTC); a time outside 08:00-21:00 moves to the next opening; a "
        "time on a Saturday or a Sunday moves to the next business day",
        ["2027-01-04T08:00"],
    ),
]

REFUSED = [
    ({"after": "5m", "every": "1h"}, "every", "cannot go with after"),
    ({"at": "2027-03-04T09:00Z", "max_wait": "1h"}, "max_wait", "applies only to after"),
    ({"after": "5m", "max_wait": "1m"}, "max_wait", "is shorter than after"),
    ({"after": "5m", "max_runs": 3}, "max_runs", "applies only to every, cron and rrule"),
    ({"every": "1h", "grace": "5m"}, "grace", 'applies only with "misfire": "skip"'),
    ({"every": "1h", "end_at": "2020-01-01T00:00Z"}, "end_at", "can never fire"),
    ({"cron": "@daily", "timezone": "Berlin"}, "timezone", "did you mean 'Europe/Berlin'?"),
    ({"after": "90"}, "after", "has no unit"),
    (
        {"after": 900000000000},
        "after",
        'looks like nanoseconds, but a number is milliseconds; write "15m"',
    ),
    ({"after": "1 month"}, "after", "months and years vary in length"),
    ({"every": "3 months"}, "every", '"rrule": "FREQ=MONTHLY;INTERVAL=3"'),
    ({"after": "3M"}, "after", "could mean months or minutes"),
    ({"at": 1804150800}, "at", "is it in seconds?"),
    ({"at": "1804150800000"}, "at", "digits in a string"),
    ({"at": "03/04/2027"}, "at", "could be day or month first"),
    ({"at": "2027-03-04 09:00"}, "at", "has no offset"),
    ({"at": "2027-07-04T09:00+01:00[Europe/Paris]"}, "at", "Europe/Paris is not at +01:00 then"),
    ({"cron": "0 0 12 * * ? 2027"}, "cron", "a year field is not supported"),
    ({"cron": "0 12 * * ? *"}, "cron", "looks like EventBridge's year"),
    ({"cron": "0 9 * * * Europe/Berlin"}, "cron", 'give the zone as "timezone": "Europe/Berlin"'),
    ({"cron": "0 0 12 ? * 2"}, "cron", "use names such as MON"),
    ({"cron": "H * * * *"}, "cron", "use jitter"),
    ({"cron": "0 0 L-2 * *"}, "cron", "is not supported"),
    ({"cron": "*/90 * * * *"}, "cron", "minute field: a step must be 1 to 60"),
    ({"cron": "@reboot"}, "cron", "names no time"),
    ({"cron": "0 0 30 2 *"}, "cron", "can never fire"),
    (
        {"rrule": "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU"},
        "start_at",
        "is needed, since the rule counts its INTERVAL from there",
    ),
    ({"rrule": "FREQ=WEEKLY;BYDAY=2TU"}, "rrule", "needs MONTHLY or YEARLY"),
    ({"rrule": "FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30"}, "", "can never fire"),
    (
        {"every": "1h", "window": {"hours": "08:00-21:00", "roll": "next"}},
        "window.roll",
        "every can only skip",
    ),
    (
        {"cron": "0 3 * * *", "window": {"hours": "08:00-21:00", "roll": "skip"}},
        "",
        "can never fire",
    ),
]


@pytest.mark.parametrize(("fields", "description", "times"), ACCEPTED)
def test_the_description_and_the_first_times(fields, description, times):
    assert schedule(**fields).description == description
    assert upcoming(len(times), **fields) == times


@pytest.mark.parametrize(("fields", "field", "words"), REFUSED)
def test_a_common_mistake_is_explained(fields, field, words):
    error = refusal(**fields)
    assert error.field == field
    assert words in error.message
