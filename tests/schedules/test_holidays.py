import pytest

from nsq_scheduler.schedules import parse_time, show_preview

from .helpers import refusal, schedule, upcoming


def is_open(day, **rules):
    times = upcoming(1, f"{day}T00:00Z", cron="0 9 * * *", business_days=rules)
    return times == [f"{day}T09:00"]


@pytest.mark.parametrize(
    ("holidays", "day", "expected"),
    [
        ("SE", "2027-06-25", False),  # Midsummer Eve
        ("SE", "2027-12-24", False),
        ("SE/de_facto", "2027-12-24", False),
        ("SE/de_facto", "2027-01-06", False),  # A public holiday is closed under any category.
        ("SE/public", "2027-12-24", True),
        ("NYSE", "2027-03-26", False),  # Good Friday
        ("NYSE", "2027-11-11", True),  # Veterans Day
        ("ecb", "2027-03-29", False),
        (["NYSE", "US"], "2027-11-11", False),
        ("GB", "2027-03-29", True),  # Easter Monday
        ("GB-ENG", "2027-03-29", False),
        ("CN", "2025-02-08", True),  # A Saturday that is worked.
        ("CN", "2025-02-15", False),
        ("CN", "2011-12-31", True),  # Worked for a holiday of the next year.
        ("SSE", "2025-02-08", False),
        (["CN", "US"], "2025-02-08", False),
    ],
)
def test_open_days(holidays, day, expected):
    assert is_open(day, holidays=holidays) == expected


def test_listed_dates_win():
    assert is_open("2027-01-02", open=["2027-01-02"])
    assert is_open("2027-12-24", holidays="SE", open=["2027-12-24"])
    assert not is_open("2025-02-08", holidays="CN", closed=["2025-02-08"])


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"holidays": "SE/defacto"}, "did you mean 'de_facto'"),
        ({"holidays": ["US", 5]}, "a list of them"),
        ({"open": ["2027-01-02"], "closed": ["2027-01-02"]}, "also listed as closed"),
    ],
)
def test_refusals(rules, words):
    assert words in refusal(cron="@daily", business_days=rules).message


def test_spellings_of_a_list():
    def closing(holidays):
        return schedule(cron="@daily", business_days={"holidays": holidays})

    assert closing(["usa"]) == closing("US")
    assert closing("nyse, SE/Bank") == closing(["SE/bank", "NYSE", "NYSE"])


def closed_days(since, count, **fields):
    shown = show_preview(schedule(**fields), parse_time(since), count)
    return [tuple(day.values()) for day in shown["closed"]]


@pytest.mark.parametrize("when", [{"cron": "0 9 * * *"}, {"rrule": "FREQ=DAILY;BYHOUR=9"}])
def test_a_preview_lists_the_days_rolled_over(when):
    rules = {"holidays": "GB-ENG"}
    assert closed_days("2027-03-25T00:00Z", 2, **when, business_days=rules) == [
        ("2027-03-26", "Good Friday", "2027-03-30"),
        ("2027-03-27", "Saturday", "2027-03-30"),
        ("2027-03-28", "Sunday", "2027-03-30"),
        ("2027-03-29", "Easter Monday", "2027-03-30"),
    ]


def test_a_preview_lists_only_days_that_had_a_time():
    back = {"cron": "0 9 L * *", "business_days": {"roll": "previous"}}
    assert closed_days("2027-01-01T00:00Z", 1, **back) == [("2027-01-31", "Sunday", "2027-01-29")]
    skipping = {"every": "40h", "business_days": True}
    assert closed_days("2027-01-01T00:00Z", 1, **skipping) == [("2027-01-02", "Saturday", None)]
    once = {"after": "1d", "business_days": True}
    assert closed_days("2027-01-01T00:00Z", 5, **once) == [("2027-01-02", "Saturday", "2027-01-04")]
    assert closed_days("2027-01-01T00:00Z", 5, cron="@daily") == []
