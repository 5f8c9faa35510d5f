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


LEVELS = """
import logging, os, sys, structlog
from nsq_scheduler import logs
from nsq_scheduler.settings import Settings

stream = os.fstat(int(sys.argv[1]))
os.environ["JOURNAL_STREAM"] = f"{stream.st_dev}:{stream.st_ino}"
logs.configure_logging(Settings(log_format=sys.argv[2]))
structlog.get_logger().info("started", node="a")
logging.getLogger("tornado").warning("slow")
structlog.get_logger().exception("broken", exc_info=ValueError("first\\nsecond"))
"""


def logged(journal_descriptor, log_format):
    command = [sys.executable, "-c", LEVELS, str(journal_descriptor), log_format]
    return subprocess.run(command, capture_output=True, check=True, text=True).stderr.splitlines()


def test_the_journal_gets_a_priority_on_every_line():
    assert [line.split(",")[0] for line in logged(2, "json")] == [
        '<6>{"event": "started"',
        '<4>{"event": "slow"',
        '<3>{"event": "broken"',
    ]
    assert [line[:3] for line in logged(2, "text")] == ["<6>", "<4>", "<3>", "<3>", "<3>"]


def test_a_log_that_is_redirected_from_the_journal_stays_json():
    assert [next(iter(json.loads(line))) for line in logged(1, "json")] == ["event"] * 3
