"""The pages of the web UI. The size is how many timers are pending."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.waiting import until

from ..http_load import Receiver
from ..ours import TIMEOUT
from ..workload import check, collect, lateness_figures, make_timers, now_ms, store
from .runs import aim_at, count_runs

FAILED_RUNS = 10_000
HOUR_MS = 3_600_000


def ui_pages(system, count):
    """The slowest answer to each page's requests, with all due within a day and 10,000 failed."""
    system.tagged = True
    system.schedule = lambda timer: {"at": timer.due_ms - int(timer.id, 16) % (23 * HOUR_MS)}
    system.fill(count)
    del system.schedule
    fail_runs(system)
    pages = requests_by_page(a_timer_with_history(system))

    def ask(request):
        status, answer = system.daemon.request(*request)
        check(status == 200, f"{request[1]} gave {status}: {answer}")

    began = time.perf_counter()
    until(lambda: system.get("/api/activity")["upcoming"], TIMEOUT)
    figures = {"first count of the day ms": (time.perf_counter() - began) * 1000}
    slowest = dict.fromkeys(pages, 0)
    system.store_overhead = 3 + count / 200_000  # Checking the count reads the whole table.
    timers, _ = store(system, 2000, per_second=200)
    with ThreadPoolExecutor(6) as browser:
        while now_ms() < timers[-1].due_ms:
            for name, stages in pages.items():
                began = time.perf_counter()
                for together in stages:
                    list(browser.map(ask, together))
                slowest[name] = max(slowest[name], time.perf_counter() - began)
                time.sleep(0.05)
    figures |= {f"{name} ms": seconds * 1000 for name, seconds in slowest.items()}
    return figures | lateness_figures(collect(system, timers))


def fail_runs(system):
    receiver = system.enter_context(Receiver())
    receiver.status = b"404 Not Found"
    aim_at(system, receiver.url)
    system.start(make_timers(FAILED_RUNS, now_ms()))
    until(lambda: count_runs(system) == FAILED_RUNS, TIMEOUT)
    del system.action


def a_timer_with_history(system):
    """It has as many entries as a timer keeps."""
    action = {"type": "publish", "topic": "reports", "message": {}}
    start = {"type": "start", "id": "report", "schedule": {"cron": "0 9 * * *"}, "action": action}
    backfill = {"type": "trigger", "id": "report", "from": "2020-01-01T00:00Z"}
    system.daemon.request("POST", "/api/commands", [start, backfill | {"to": "2022-09-01T00:00Z"}])
    system.expect_stored(1)
    until(lambda: len(system.get("/api/timers/report/history?limit=1000")["history"]) > 900)
    return system.get("/api/timers/report")


def requests_by_page(timer):
    """For each page, the requests that it makes together, and those that wait for them."""

    def get(*paths):
        return [("GET", path) for path in paths]

    def groups(query=""):
        return get(*(f"/api/runs/groups?state={s}{query}" for s in ("retrying", "failed")))

    own = f"/api/timers/{timer['id']}"
    preview = [("POST", "/api/preview", {"schedule": timer["schedule"]})]
    modify = {"type": "modify", "id": timer["id"], "schedule": {"cron": "0 10 * * *"}}
    rehearsal = [modify, {"type": "resume", "id": timer["id"]}]
    states = ("retrying", "running", "waiting", "queued")
    open_runs = (f"/api/runs?timer={timer['id']}&state={state}&limit=3" for state in states)
    return {
        "overview": [get("/stats", "/api/nodes", "/api/activity") + groups()],
        "timers": [get("/api/timers?count=true&limit=50")],
        "timers by state": [get("/api/timers?count=true&limit=50&state=scheduled")],
        "timers by tag and state": [
            get("/api/timers?count=true&limit=50&tag=everyone&state=failed")
        ],
        "timers by prefix": [get("/api/timers?count=true&limit=50&prefix=abc")],
        "count of a tag": [get("/api/tags/everyone")],
        "timer": [get(own, f"{own}/history?limit=20", *open_runs), preview],
        "edit": [get(own), preview, [("POST", "/api/commands?dry_run=true", rehearsal)], preview],
        "failures": [groups()],
        "failures by tag": [groups("&tag=everyone")],
        "runs": [get("/api/runs?count=true&limit=50")],
        "runs by state": [get("/api/runs?count=true&limit=50&state=failed")],
    }
