"""The costliest valid schedules. Each number gives another one, so that no cache can serve it."""

from datetime import timedelta

ZONES = ("America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago")
SLOW_HOLIDAYS = ["CN", "SSE", "SZSE", "MY", "IN", "TH", "ID", "HK", "TW", "US"]


def listed(values):
    return ",".join(map(str, values))


def costly(number, now):
    """By name. Each has a time after `now`, which is a datetime in UTC."""
    today = now.date()

    def start(years_ago=0):
        moment = now - timedelta(days=365 * years_ago + 1, seconds=number)
        return {"start_at": f"{moment:%Y-%m-%dT%H:%M:%S}Z"}

    def rule(text, years_ago=3, **more):
        return {"rrule": text, **start(years_ago), **more}

    def days(first, count, step=1):
        return [today + timedelta(first + each * step) for each in range(count)]

    def moments(dates):
        return listed(f"{day:%Y%m%d}T1200{number % 60:02}" for day in dates)

    seconds = listed(each for each in range(60) if each != 1 + number % 59)
    shut = list(map(str, days(-900 + number % 50, 1000)))
    closed = {"closed": shut, "open": list(map(str, days(2000, 1000)))}
    holidays = {"holidays": SLOW_HOLIDAYS}
    window = {"hours": f"08:{number % 60:02}-21:00"}
    weekdays = "MO,TU,WE,TH,FR,SA,SU"
    places = listed([*range(1, 367), *range(-366 + number % 300, 0)])
    searches = "1W,8W,15W,22W,29W,LW * 1#1,2#2,3#3,4#4,5#5,5L"
    schedules = {
        "secondly_exdates": rule(
            f"FREQ=SECONDLY\nEXDATE:{moments(days(-3, 3))}", business_days=True
        ),
        "most_exdates": rule(
            f"FREQ=SECONDLY;BYSECOND={seconds}\nEXDATE:{moments(days(-900, 1200))}",
            business_days=closed,
            window=window,
        ),
        "most_rdates": rule(f"FREQ=YEARLY\nRDATE:{moments(days(-900, 1200))}", business_days=True),
        "excluded_for_years": rule(
            f"FREQ=DAILY\nEXDATE:{listed(f'{d:%Y%m%d}' for d in days(-9, 2000))}"
        ),
        "count_10_years": rule("FREQ=DAILY;COUNT=3650", 0),
        "count_30_years": rule("FREQ=DAILY;COUNT=10950", 0),
        "count_100_years": rule("FREQ=DAILY;COUNT=36500", 50),
        "count_of_seconds": rule(f"FREQ=SECONDLY;BYSECOND={seconds};COUNT=300000000"),
        "count_drifting": rule(f"FREQ=SECONDLY;INTERVAL={3599 - number % 99};COUNT=87000"),
        "count_positions": rule(f"FREQ=WEEKLY;BYDAY={weekdays};BYSETPOS=1,-1;COUNT=10000"),
        "count_months": rule("FREQ=MONTHLY;INTERVAL=2;BYDAY=MO,FR;BYSETPOS=-1;COUNT=590"),
        "positions": rule(
            f"FREQ=YEARLY;BYDAY={weekdays};BYHOUR=1,9,22;BYSETPOS={places};COUNT=4000",
            business_days=True,
            window=window,
        ),
        "positions_in_an_hour": rule(
            f"FREQ=HOURLY;BYMINUTE={seconds};BYSECOND={seconds};BYSETPOS={places}"
        ),
        "long_lists": rule(
            f"FREQ=YEARLY;BYYEARDAY={places};BYWEEKNO={listed(range(1, 54))};COUNT=30000"
        ),
        "rare_rule": rule(
            f"FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=29;BYDAY={weekdays[number % 7 * 3 :][:2]}"
        ),
        "rare_drift": rule("FREQ=MINUTELY;INTERVAL=1441;BYHOUR=3;BYMINUTE=0"),
        "drift_in_window": rule("FREQ=MINUTELY;INTERVAL=1439", window=window, business_days=True),
        "dense_cron": {"cron": f"{seconds} * * * * *", "window": window, "business_days": closed},
        "searching_cron": {"cron": f"{seconds} 0 9 {searches}", "business_days": True},
        "rare_cron": {"cron": f"{number % 60} 9 29 2 */7", "business_days": holidays},
        "yearly_holidays": {"cron": f"{number % 60} 9 2 1 *", "business_days": holidays},
        "daily_holidays": rule("FREQ=DAILY", business_days=holidays | {"roll": "previous"}),
        "every_in_window": {"every": 100 + number, "window": "22-6", "business_days": holidays},
        "every_near_a_day": {"every": "23h59m", "window": "08:00-09:00", **start(3)},
        "every_closed": {
            "every": "1d",
            "business_days": {"closed": list(map(str, days(0, 1000)))},
            **start(3),
        },
        "once_closed": {"after": 1000 + number, "business_days": closed | holidays},
    }
    zone = {"timezone": ZONES[number % len(ZONES)]}
    return {name: fields | zone for name, fields in schedules.items()}
