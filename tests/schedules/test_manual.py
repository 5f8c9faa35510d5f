"""Runs the examples in docs/schedules.md."""

import json
from itertools import takewhile
from pathlib import Path

import pytest

from nsq_scheduler.schedules import format_time, parse_duration, parse_time

from .helpers import NOW, schedule, upcoming

LINES = (Path(__file__).parents[2] / "docs" / "schedules.md").read_text("utf-8").splitlines()


def rows(heading):
    found = [
        [cell.strip(" `") for cell in row.split("|")[1:-1]]
        for number, line in enumerate(LINES)
        if line.startswith(heading)
        for row in takewhile(bool, LINES[number + 2 :])
    ]
    assert found, heading
    return found


@pytest.mark.parametrize(("text", "_", "times"), rows("| Schedule | Meaning |"))
def test_schedules(text, _, times):
    expected = [time.replace(" ", "T") for time in times.split(", ")]
    assert upcoming(len(expected), **json.loads(text)) == expected


@pytest.mark.parametrize(("text", "ms"), rows("| Duration |"))
def test_durations(text, ms):
    assert parse_duration(json.loads(text)) == int(ms)


@pytest.mark.parametrize(("text", "utc"), rows("| Time | In UTC |"))
def test_times(text, utc):
    assert format_time(parse_time(text)) == utc


@pytest.mark.parametrize(("misfire", "fires", "missed", "_"), rows("| `misfire` | Fires for |"))
def test_missed_times(misfire, fires, missed, _):
    hourly = schedule(every="1h", misfire=misfire)
    next_at, now = hourly.first_time(NOW), NOW + parse_duration("4h30s")
    fired, total = [], 0
    while next_at <= now:
        due, lost, next_at = hourly.owed(next_at, now)
        fired.append(format_time(due)[11:16])
        total += lost
    assert (", ".join(fired), total) == (fires, int(missed))
