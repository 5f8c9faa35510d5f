"""Chooses the runs that this node starts: those that are due, within every limit."""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import product
from typing import NamedTuple

from ...model.catalog import Catalog
from ...model.limit import LONGEST_HOLD_MS, UNLIMITED, Limiter
from ...model.runs.run import Route, Run, RunState
from ...model.timers.timer import Timer
from ...store.nodes import Node
from ...store.runs.lines import Head, Wakeup, Wakeups
from ...store.session import Session
from ..clock import Clock
from ..committer import TimerTransaction
from ..loop import AT_ONCE
from .room import Room

#: The most wake-ups that one transaction reads, and how many more than the node has free slots.
PAGE_WAKEUPS = 200
SPARE_WAKEUPS = 32
#: A run or a line that cannot move is postponed this long, so that those behind it are read.
POSTPONE_MS = 500
#: How soon to look again at a run that is due, but waits for a lock or for the horizon.
LOOK_AGAIN_MS = 10


class Leased(NamedTuple):
    #: Each with the time at which its limit lets it start.
    starting: list[tuple[Run, int]]
    #: Those that `misfire: skip` or a late cancel drops.
    too_late: list[Run]
    #: When to look again.
    next_at: int | None
    #: Whether a run waits for another to end.
    crowded: bool


class _Plan:
    """Which runs one lease takes from the heads of the lines, and when it looks at each again."""

    def __init__(self, room: Room, now: int, until: int) -> None:
        self._room, self._now, self._until = room, now, until
        #: Locked, by key. Only a key with a limit or a recent hold has one.
        self._limiters: dict[str, Limiter] = {}
        #: The keys of the limiters that another transaction has locked.
        self.contested: set[str] = set()
        self.changed_limiters: dict[str, Limiter] = {}
        #: By run id.
        self.start_times: dict[int, int] = {}

    async def lock_limiters(self, session: Session, routes: Collection[Route]) -> None:
        known, now = self._limiters.keys() | self.contested, self._now
        routes = [r for r in routes if r.limit_key not in known and self._room.slots_for(r)]
        stored = await session.limiters.read({route.limit_key for route in routes})
        keys = {route.limit_key for route in routes if route.spacing_us or route.concurrency}
        await session.limiters.create(keys - stored.keys(), now)
        keys |= {key for key, limiter in stored.items() if limiter.is_recovering(now)}
        locked = await session.limiters.take(keys)
        self._limiters |= locked
        self.contested |= keys - locked.keys()
        for key, limiter in locked.items():
            if limiter.held_until > now + LONGEST_HOLD_MS:  # Stored by 0.2.0, or a wrong clock.
                limiter.held_until = now + LONGEST_HOLD_MS
                self.changed_limiters[key] = limiter

    def allowance(self, route: Route) -> int:
        """How many runs of this line may be leased now."""
        return min(self._room.slots_for(route), self._room_in_limit(route))

    def queue_allowance(self, route: Route) -> int:
        """How many of the lines behind it are worth a look. Each has its own key, or target."""
        return self._room.slots_for(route) if route.target else self.allowance(route)

    def take(self, route: Route, heads: list[Head]) -> None:
        due = [head for head in heads[: self.allowance(route)] if head.at <= self._until]
        limiter = self._limiters.get(route.limit_key)
        for head in due[: self._room.take(route, (head.size for head in due))]:
            self.start_times[head.id] = limiter.admit(route.spacing_us, self._now) if limiter else 0
            if limiter and route.spacing_us:
                self.changed_limiters[route.limit_key] = limiter

    def next_wakeups(
        self, firsts: Mapping[Route, Head | None], queues: Mapping[Route, int]
    ) -> dict[Route, Wakeup | None]:
        """Takes the first run left in each line, and the first time in each queue of lines."""
        waits_for = {
            route: route.target_queue if self._room_in_limit(route) else route.key_queue
            for route, first in firsts.items()
            if first and first.at <= self._until and first.id not in self.start_times
        }
        sharing = Counter([*waits_for.values(), *queues])
        wakeups: dict[Route, Wakeup | None] = {}
        for route, first in firsts.items():
            times = [max(first.at, self._opens_at(route))] if first else []
            if route in queues:
                times.append(max(queues[route], 0 if route.target else self._opens_at(route)))
            wakeups[route] = Wakeup(min(times)) if times else None
            queue = None if route.is_queue else waits_for.get(route)
            if first and queue and sharing[queue] > 1:
                wakeups[route] = Wakeup(first.at, queue)
        return wakeups

    def _room_in_limit(self, route: Route) -> int:
        if limiter := self._limiters.get(route.limit_key):
            return limiter.room(route.spacing_us, route.concurrency, self._now)
        return 0 if route.limit_key in self.contested else UNLIMITED

    def _opens_at(self, route: Route) -> int:
        """When time alone gives its limit room, or 0 if that is past."""
        limiter = self._limiters.get(route.limit_key)
        opens_at = limiter.opens_at(route.spacing_us) if limiter else 0
        return opens_at if opens_at > self._now else 0


class Leasing:
    def __init__(self, lease_ms: int, clock: Clock, catalog: Catalog, node: Node) -> None:
        self._lease_ms = lease_ms
        self._clock = clock
        self._catalog = catalog
        self._node = node
        #: The ids of the runs that the last lease was for, in case it fails.
        self.chosen: list[int] = []
        #: By type and target, when this node last had to leave a run because it lacked that.
        self._lacked_at: dict[tuple[str, str], int] = {}

    @property
    def placements(self) -> list[tuple[str, str]]:
        return list(product(("", *self._node.roles), ("", self._node.name)))

    def can_run(self, route: Route) -> bool:
        if route.type in self._catalog.work_types:
            return self._node.can_take(route) or route == route.key_queue
        # A refused message that was retried by hand, or a damaged run that must fail.
        return route.type in self._catalog.types or not route.type

    async def lease(
        self,
        tx: TimerTransaction,
        room: Room,
        new_holds: Collection[str],
        horizon: int,
        until: int,
        only: Collection[int] = (),
    ) -> Leased:
        """Lease what there is room for, of the runs due by `until` with a wake-up by `horizon`.

        `new_holds` are the keys whose holds are not stored yet. `only` narrows it to those runs.
        """
        self.chosen = []
        session, lines = tx.session, tx.session.lines
        page = min(room.free + SPARE_WAKEUPS, PAGE_WAKEUPS)
        wakeups = await lines.due(self.placements, horizon, page)
        if not wakeups:
            return Leased([], [], await lines.next_after(self.placements, horizon), False)
        page_is_full = sum(map(len, wakeups.values())) == page

        now = self._clock.now()
        plan = _Plan(room, now, until)
        queues = await self._read_queues(session, plan, wakeups)
        most = dict.fromkeys(wakeups, 0)
        for route in wakeups:
            if not self.can_run(route):
                self._lacked_at[route[:2]] = now
            elif route.limit_key not in new_holds:
                most[route] = plan.allowance(route)
        # One run more than may be taken tells when to look at the line again.
        heads = await lines.heads({route: count + 1 for route, count in most.items()})
        for route in sorted(filter(heads.get, heads), key=lambda route: heads[route][0].at):
            plan.take(route, [h for h in heads[route][: most[route]] if not only or h.id in only])
        self.chosen = list(plan.start_times)
        await session.limiters.save(plan.changed_limiters)
        starting, too_late, taken = await self._begin(tx, plan.start_times, now)

        firsts = {
            r: next((h for h in some if h.id not in taken), None) for r, some in heads.items()
        }
        moves = plan.next_wakeups(firsts, queues)
        crowded = queues_changed = False
        for route, new in moves.items():
            behind = new and new.behind
            queues_changed |= any(old.behind != behind for old in wakeups[route].values())
            if new and not behind and new.at <= horizon:
                crowded |= self.can_run(route)
                is_stuck = route not in queues and [firsts[route]] == heads[route][:1]
                if page_is_full and room.free > 0 and is_stuck:
                    moves[route] = Wakeup(now + POSTPONE_MS)
        await lines.move(wakeups, moves)

        if (taken or queues_changed) and (page_is_full or room.batch_is_full):
            next_at: int | None = AT_ONCE
        elif page_is_full or queues_changed or plan.contested or len(taken) < len(self.chosen):
            next_at = now + LOOK_AGAIN_MS
        else:
            next_at = await lines.next_after(self.placements, horizon)
        return Leased(starting, too_late, next_at, crowded)

    async def _read_queues(
        self, session: Session, plan: _Plan, wakeups: Wakeups
    ) -> dict[Route, int]:
        """Add to `wakeups` the queued lines that there is room for, and lock all their limiters.

        Returns the first time in each queue that is not empty.
        """
        await plan.lock_limiters(session, wakeups)
        allowed = {r: self.can_run(r) and plan.queue_allowance(r) for r in wakeups if r.is_queue}
        queues = await session.lines.queued_behind({r: n or 1 for r, n in allowed.items()})
        let_in = [
            pair for route, queue in queues.items() if allowed[route] for pair in queue.items()
        ]
        for route, some in let_in:
            wakeups[route] |= some
        await plan.lock_limiters(session, [route for route, _ in let_in])
        return {
            route: min(each.at for some in queue.values() for each in some.values())
            for route, queue in queues.items()
        }

    async def _begin(
        self, tx: TimerTransaction, start_times: Mapping[int, int], now: int
    ) -> tuple[list[tuple[Run, int]], list[Run], set[int]]:
        """The runs that start, those that are too late, and the ids of all that left the line."""
        # Another node may have made an attempt since the lines were read.
        runs = [run for run in await tx.session.runs.take(start_times) if run.at <= now]
        rows = await tx.session.timers.read([run.timer_id for run in runs], lock_tags=True)
        parked = await tx.session.parked.holding_back([row.timer for row in rows.values()])
        starting, too_late = [], []
        for run in runs:
            if run.timer_id not in rows or run.timer_id in parked:
                run.at = now + POSTPONE_MS  # A cancel for it may be among what is not applied.
                continue
            timer = rows[run.timer_id].timer
            is_disowned = run.is_disowned(timer)
            if is_disowned and not timer.work.busy:  # By a tag that has not been walked yet.
                run.finish(RunState.CANCELLED, now)
                continue
            # Other runs may be queued behind a disowned one, so it ends under its timer's lock.
            is_too_late = is_disowned or self._is_too_late(run, timer, now)
            start_at = start_times[run.id] or now
            run.state, run.at = RunState.RUNNING, now + self._lease_ms
            run.begin_attempt(self._node.name, start_at)
            if is_too_late:
                too_late.append(run)
                continue
            if tx.has_events(timer):
                facts = {"fire_id": run.job.fire.id, "attempt": run.attempts}
                tx.announce(timer, "task:start", start_at, **facts)
            starting.append((run, start_at))
        await tx.save_runs(runs)
        return starting, too_late, {run.id for run in runs}

    def _is_too_late(self, run: Run, timer: Timer, now: int) -> bool:
        """Whether it has waited for this node beyond the grace of `misfire: skip`."""
        schedule = timer.schedule
        if schedule.misfire != "skip" or run.attempts or run.job.fire.trigger:
            return False
        able_since = max(self._node.started_at, self._lacked_at.get(run.job.route[:2], 0))
        return run.at < able_since and run.at + schedule.grace < now
