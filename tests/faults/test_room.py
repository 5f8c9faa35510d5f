"""The costliest valid input, each beside a timer that ticks. The ticks must go on meanwhile."""

from datetime import UTC, datetime

import pytest

from nsq_scheduler.schedules import parse_time
from tests.schedules.costly import costly
from tests.support.service import now_ms
from tests.support.waiting import until

from .tools import PATIENCE

DAY_MS = 86_400_000
#: A bound on stalling, far above what a quiet machine shows.
STALL_MS = 5000


@pytest.fixture
def service(mysql_service):
    return mysql_service


@pytest.fixture
def daemon(service):
    daemon = service.daemon()
    service.ask(service.start("tick", {"every": "100ms", "misfire": "all"}))
    yield daemon
    ticks = [fire for fire in service.fired_by(now_ms(), PATIENCE) if fire["id"] == "tick"]
    assert max(parse_time(t["fired_at"]) - parse_time(t["due_at"]) for t in ticks) < STALL_MS


def slow_starts(service, count, **fields):
    """Each takes milliseconds to work out, and no two share that work."""
    rule = costly(0, datetime.now(UTC))["count_drifting"]
    start_at = parse_time(rule["start_at"])
    return [
        service.start(f"slow{n}", rule | {"start_at": start_at - 1000 * n}, **fields)
        for n in range(count)
    ]


def assert_ticks_meanwhile(service, began_at, is_done):
    """A tick that falls due well after the work began fires before that work is over."""
    while not any(
        fire["id"] == "tick" and parse_time(fire["due_at"]) > began_at + 200
        for fire in service.fires(len(service.fired.bodies) + 1, PATIENCE)[-2000:]
    ):
        pass
    assert not is_done()


def exists(daemon, timer_id):
    return daemon.request("GET", f"/api/timers/{timer_id}")[0] == 200


def test_each_costly_schedule_is_restored_backfilled_and_shown(service, daemon):
    schedules, now = costly(1, datetime.now(UTC)), now_ms()
    long_ago = {"next_at": now - 900 * DAY_MS}
    starts = [service.start(name, each, restore=long_ago) for name, each in schedules.items()]
    assert set(service.statuses(*starts)) == {"applied"}
    for span in (999_000, 999 * DAY_MS, 3650 * DAY_MS, 20_000 * DAY_MS):
        backfills = [{"type": "trigger", "id": n, "from": now - span, "to": now} for n in schedules]
        for reply in service.ask(*backfills):
            assert reply["status"] != "rejected" or reply["error"]["field"] in ("from", "to", "id")
    for each in schedules.values():
        assert daemon.request("POST", "/api/preview", {"schedule": each, "count": 50})[0] == 200
    assert daemon.request("GET", "/api/timers")[0] == 200


def test_a_slow_array_is_parked_and_a_cancel_still_wins(service, daemon):
    starts = slow_starts(service, 800, paused=True)
    starts.append(service.start("cancelled", {"after": "1s"}))
    starts.append(service.start("last", {"after": 0}))
    began_at = now_ms()
    service.send(starts, {"type": "cancel", "id": "cancelled"})
    assert_ticks_meanwhile(service, began_at, lambda: exists(daemon, "slow799"))
    until(lambda: any(b'"last"' in body for body in service.fired.bodies), PATIENCE)
    until(lambda: exists(daemon, "slow799"), PATIENCE)
    assert "cancelled" not in {fire["id"] for fire in service.fired_by(began_at + 1000)}


def test_newer_timers_overtake_a_slow_backlog(service, daemon):
    # Each was last due 900 days ago, and counts its missed times day by day.
    long_ago = {"next_at": now_ms() - 900 * DAY_MS}
    hour = datetime.now(UTC).hour  # The window must be open now, or they would wait for it.
    window = f"{(hour - 4) % 24:02}:30-{(hour + 4) % 24:02}:30"
    schedules = ({"every": 100 + n, "window": window, "max_runs": 1} for n in range(1500))
    starts = [service.start(f"old{n}", each, restore=long_ago) for n, each in enumerate(schedules)]
    began_at = now_ms()
    service.send(starts)

    def all_fired():
        return sum(b'"old' in body for body in service.fired.bodies) == len(starts)

    assert_ticks_meanwhile(service, began_at, all_fired)
    until(all_fired, PATIENCE)


def test_many_backfills(service, daemon):
    rule = costly(0, datetime.now(UTC))["secondly_exdates"] | {"business_days": {"weekend": []}}
    starts = [service.start(f"fill{n}", rule, paused=True) for n in range(30)]
    service.ask(*starts)
    since = now_ms() // 1000 * 1000 - 9 * DAY_MS
    span = {"type": "trigger", "from": since, "to": since + 999_000}
    service.send([span | {"id": start["id"]} for start in starts])

    def all_fired():
        return sum(b'"fill' in body for body in service.fired.bodies) == 1000 * len(starts)

    until(all_fired, PATIENCE)
