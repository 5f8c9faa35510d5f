"""The parser by itself, in this process."""

import json
import time

from nsq_scheduler.model.catalog import Catalog
from nsq_scheduler.model.commands.parser import Parser
from nsq_scheduler.plugins import load_plugins
from nsq_scheduler.schedules import format_time
from nsq_scheduler.settings import Settings

from ..workload import check

DUE_MS = 4_000_000_000_000
PUBLISH = {"type": "publish", "topic": "out"}
#: What differs between starts, and the schedule and action of the nth.
CASES = {
    "ids": lambda n: ({"after": "15m"}, PUBLISH),
    "times": lambda n: ({"at": DUE_MS + n}, PUBLISH),
    "ISO times": lambda n: ({"at": format_time(DUE_MS + n)}, PUBLISH),
    "topics": lambda n: ({"at": DUE_MS + n}, PUBLISH | {"topic": f"out-{n}"}),
    "URLs": lambda n: ({"at": DUE_MS + n}, {"type": "http", "url": f"https://example.com/{n}"}),
}


def parsing(system, count):
    """CPU to parse a start in an array of 100, by what differs between starts. Best of five."""
    parser = Parser(Catalog(load_plugins("actions")), Settings())
    figures = {}
    for name, parts in CASES.items():
        starts = [_start(number, *parts(number)) for number in range(count)]
        bodies = [json.dumps(starts[at : at + 100]).encode() for at in range(0, count, 100)]
        seconds = min(_time(parser, bodies) for _ in range(5))
        figures[f"µs, distinct {name}"] = seconds / count * 1e6
    return figures


def _start(number, schedule, action):
    action = action | {"message": {"number": number, "padding": "x" * 170}}
    return {"type": "start", "id": f"{number:032x}", "schedule": schedule, "action": action}


def _time(parser, bodies):
    began = time.process_time()
    for body in bodies:
        requests = list(parser.parse(body, time.time_ns(), b"0" * 16))
        check(all(each.action and each.action.spec for each in requests), "a start was refused")
    return time.process_time() - began
