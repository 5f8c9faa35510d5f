import json
from pathlib import Path

import pytest

from nsq_scheduler.schedules import parse_time, preview

from .helpers import refusal, schedule

FILE = Path(__file__).parents[3] / "shared" / "cases" / "cron.jsonl"
CASES = [json.loads(line) for line in FILE.read_text().splitlines()] if FILE.exists() else []


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_known_answer(case):
    fields = {"cron": case["cron"], "timezone": case["timezone"]}
    if case.get("refused"):
        assert refusal(**fields).field == "cron"
    else:
        _, times = preview(schedule(**fields), parse_time(case["after"]))
        assert times == [parse_time(time) for time in case["next"]]
