import random
import re
from itertools import pairwise

import pytest

from nsq_scheduler.schedules import format_time

from .helpers import NOW, schedule
from .test_cron_properties import DAY, clock_fields, walk


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("* * * * * *", "Every second"),
        ("*/20 5 * * * *", "Every 20 seconds of minute 5 of every hour"),
        ("*/45 * * * * *", "At seconds 0 and 45 of every minute"),
        ("30 0 9 * * *", "At 09:00:30 every day"),
        ("@hourly", "Every hour, on the hour"),
        ("0 */2 * * *", "Every 2 hours, on the hour"),
        ("0 */7 * * *", "At 00:00, 07:00, 14:00 and 21:00 every day"),
        ("5/15 * * * *", "At minutes 5, 20, 35 and 50 of every hour"),
        ("0 22-6 * * *", "Every hour from 00:00 to 06:00 and from 22:00 to 23:00"),
        ("*/15 9-17 * * 1-5", "Every 15 minutes from 09:00 to 17:45, on Monday to Friday"),
        ("* * * NOV-JAN *", "Every minute, in January, November and December"),
        ("0 0 1-31 * MON", "At 00:00 every day"),
        ("0 0 * * 6,7", "At 00:00 on Saturday and Sunday"),
        ("0 0 3,LW * *", "At 00:00 on the 3rd and the last weekday of the month"),
        ("0 0 12W * *", "At 00:00 on the weekday nearest the 12th of the month"),
        ("0 0 * * 0L", "At 00:00 on the last Sunday of the month"),
        ("0 0 2 * 5#2", "At 00:00 on the 2nd of the month or on the second Friday of the month"),
    ],
)
def test_cron(cron, words):
    assert schedule(cron=cron).description == f"{words} (UTC)"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"after": 0}, "Once, right away"),
        ({"every": "1d", "max_runs": 1}, "Every 24 hours, once only"),
        ({"every": "1m", "misfire": "all"}, "Every minute; every missed time is made up"),
        (
            {"every": "1h", "start_at": NOW, "end_at": NOW + DAY + 1500, "timezone": "Asia/Tokyo"},
            "Every hour, from 2027-01-01 09:00, until 2027-01-02 09:00:01.500 (Asia/Tokyo)",
        ),
        (
            {"at": "2027-10-31T01:30Z", "timezone": "Europe/Berlin"},
            "Once, at 2027-10-31 02:30 after the clocks go back (Europe/Berlin)",
        ),
        (
            {"every": "2h", "jitter": "30s", "misfire": "skip"},
            "Every 2 hours; delayed by up to 30 seconds; dropped if more than 1 minute late",
        ),
        (
            {"every": "2h", "business_days": {"weekend": ["fri"], "closed": ["2027-12-24"]}},
            "Every 2 hours (UTC); a time on a Friday or 2027-12-24 is skipped",
        ),
    ],
)
def test_other_fields(fields, words):
    assert schedule(**fields).description == words


def test_the_times_and_intervals_named_are_those_that_fire():
    rng = random.Random(3)
    intervals = 0
    for _ in range(200):
        subject = schedule(cron=f"{clock_fields(rng)} * * *")
        words, times = subject.description, walk(subject, NOW - 1, NOW + DAY - 1)
        clocks = [format_time(time)[11:16] for time in times]
        named = re.findall(r"\d\d:\d\d", words)
        assert set(named) <= set(clocks), words
        if re.match(r"At \d", words):
            assert named == clocks, words
        if even := re.match(r"Every (\d+ )?minute", words):
            intervals += 1
            gaps = {b - a for a, b in pairwise(times) if b - a < 3_600_000}
            assert gaps == {int(even[1] or 1) * 60_000}, words
    assert intervals > 20
