import json
import subprocess
import sys
from collections import Counter

FLOOD = """
import structlog
from nsq_scheduler import logs
from nsq_scheduler.settings import Settings

logs.configure_logging(Settings())
for number in range(5000):
    structlog.get_logger().warning("command rejected", id=number)
structlog.get_logger().error("database unavailable")
"""


def test_a_flood_is_counted_and_hides_no_other_line():
    result = subprocess.run([sys.executable, "-c", FLOOD], capture_output=True, check=True)
    lines = [json.loads(line) for line in result.stderr.splitlines()]
    assert Counter(line["event"] for line in lines) == {
        "command rejected": 200,
        "database unavailable": 1,
        "too many lines": 1,
    }
    assert (lines[-1]["like"], lines[-1]["left_out"]) == ("command rejected", 4800)
