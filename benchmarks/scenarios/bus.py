"""The main path: commands in over the bus, fires out."""

import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from tests.support.waiting import until

from ..workload import (
    DAY_MS,
    Overrun,
    check,
    collect,
    distant_timers,
    fire_rate,
    lateness_figures,
    make_timers,
    now_ms,
    store,
)


def burst(system, count):
    """Timers due at once, from the due time until the last has arrived."""
    timers, _ = store(system, count)
    return {"fires/s": fire_rate(collect(system, timers))}


def changes(system, count):
    """Starts, then a modify for each, then a cancel for each, one to a message."""
    timers = distant_timers(count)
    figures = {"starts/s": count / system.start(timers)}

    moved = [timer._replace(due_ms=timer.due_ms + DAY_MS) for timer in timers]
    modifies = [{"type": "modify", "id": t.id, "schedule": system.schedule(t)} for t in moved]
    figures["modifies/s"] = count / system.apply(modifies)
    check(all(next_ms(system, t) == t.due_ms for t in moved[::-500]), "a modify was not applied")

    figures["cancels/s"] = count / system.apply([{"type": "cancel", "id": t.id} for t in timers])
    check(not system.get("/api/timers?state=scheduled")["timers"], "a cancel was not applied")
    return figures


def resets(system, count):
    """In arrays of 100: starts that reset pending timers, and cancels of other pending timers."""
    system.array_size = 100
    timers, others = distant_timers(count), distant_timers(count)
    system.start(timers + others)
    moved = [timer._replace(due_ms=timer.due_ms + DAY_MS) for timer in timers]
    figures = {"resets/s": count / system.apply(list(map(system.start_command, moved)))}
    check(all(next_ms(system, t) == t.due_ms for t in moved[::-500]), "a reset was not applied")
    figures["cancels/s"] = count / system.apply([{"type": "cancel", "id": t.id} for t in others])
    check(system.get("/stats")["timers"]["cancelled"] == count, "cancels are missing")
    return figures


def lateness(system, count):
    """Stored timers that fall due at 200 a second, from the due time to arrival."""
    timers, _ = store(system, count, per_second=200)
    return lateness_figures(collect(system, timers))


def soon(system, count):
    """200 timers a second, each sent 50 ms before it is due."""
    return lateness_figures(stream(system, count, per_second=200, ahead_ms=50))


def cron(system, count):
    """Cron timers due in the same second, over 1,000 pairs of expression and zone."""
    zones = some_zones()

    def schedule(timer):
        variant, zone = divmod(int(timer.id, 16) % 1000, len(zones))
        due = datetime.fromtimestamp(timer.due_ms // 1000, ZoneInfo(zones[zone]))
        # The other times that this names are at least ten minutes away.
        minutes = f"{due.minute},{(due.minute + 10 + zone) % 60}"
        hours = f"{due.hour},{(due.hour + variant) % 24}"
        return {"cron": f"{due.second} {minutes} {hours} * * *", "timezone": zones[zone]}

    return repeating(system, count, schedule)


def rrule(system, count, starts=1000):
    """Every-second-week rules due in the same second, over 1,000 pairs of start and zone."""
    zones = some_zones()

    def schedule(timer):
        variant, zone = divmod(int(timer.id, 16) % starts, len(zones))
        due = datetime.fromtimestamp(timer.due_ms // 1000, ZoneInfo(zones[zone]))
        fortnights, ms = divmod(variant, 10)
        # The rule takes its day and time from the start, rounded up to the second.
        start = due - timedelta(weeks=2 * fortnights, milliseconds=ms)
        rule = "FREQ=WEEKLY;INTERVAL=2"
        return {"rrule": rule, "start_at": start.isoformat(), "timezone": zones[zone]}

    return repeating(system, count, schedule)


def rrule_distinct(system, count):
    """As rrule, but nearly every timer has a start of its own."""
    return rrule(system, count, starts=200_000)


def some_zones():
    return sorted(zone for zone in available_timezones() if "/" in zone)[::10][:40]


def repeating(system, count, schedule):
    system.schedule, system.store_rate = schedule, 7000
    timers, seconds = store(system, count)
    rate = fire_rate(collect(system, timers))
    until(lambda: all(next_ms(system, timer) > timer.due_ms for timer in timers[::500]))
    return {"starts/s": count / seconds, "fires/s": rate}


def idle(system, count):
    """The daemon over 15 s in which nothing is due."""

    system.start(distant_timers(count))
    return {"% of a core": system.cpu_share(15), "peak MB": system.peak_mb()}


def stream(system, count, per_second, ahead_ms):
    """Start timers at a steady rate, each `ahead_ms` before it is due, and return their fires."""
    system.listen(burst=False)
    first_due_ms = now_ms() + int(system.seconds_to_store(count) * 1000) + ahead_ms
    timers = make_timers(count, first_due_ms, per_second)
    size = max(1, per_second // 200)
    batches = [
        (timers[at].due_ms, system.encode(list(map(system.start_command, timers[at : at + size]))))
        for at in range(0, count, size)
    ]
    if now_ms() > first_due_ms - ahead_ms:
        raise Overrun
    for due_ms, encoded in batches:
        time.sleep(max(0, (due_ms - ahead_ms) / 1000 - time.time()))
        system.publish(*encoded)
    check(now_ms() < timers[-1].due_ms - ahead_ms + 250, "the sender could not keep the rate")
    return collect(system, timers)


def next_ms(system, timer):
    next_at = system.get(f"/api/timers/{timer.id}")["next_at"]
    return round(datetime.fromisoformat(next_at).timestamp() * 1000)
