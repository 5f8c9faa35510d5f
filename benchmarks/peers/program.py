"""The command line that the Python peers share."""

import json
import sys
import threading
import time

_fired = []


def record(id, due_ns):
    _fired.append((id, due_ns, time.time_ns()))


def ready():
    print("ready", flush=True)
    threading.Thread(target=_report, daemon=True).start()


def _report():
    """Print seldom, so that reporting costs the peer next to nothing."""
    while True:
        time.sleep(0.5)
        count = len(_fired)
        sys.stdout.write("".join(f"{id} {due} {at}\n" for id, due, at in _fired[:count]))
        sys.stdout.flush()
        del _fired[:count]


def main(start, work):
    match sys.argv[1:]:
        case ["start", address]:
            print(start(address, json.load(sys.stdin)))
        case ["work", address, mode]:
            work(address, burst=mode == "burst")
