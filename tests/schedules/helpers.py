import json

import pytest

from nsq_scheduler.errors import Invalid
from nsq_scheduler.schedules import format_time, parse_time, preview, read_schedule

NOW = parse_time("2027-01-01T00:00Z")  # A Friday.


def schedule(**fields):
    return read_schedule(json.dumps(fields))


def upcoming(count=3, since="2027-01-01T00:00Z", **fields):
    """The next times in UTC, to the minute."""
    _, times = preview(schedule(**fields), parse_time(since), count)
    return [format_time(time)[:16] for time in times]


def refusal(**fields):
    with pytest.raises(Invalid) as caught:
        preview(schedule(**fields), NOW)
    return caught.value
