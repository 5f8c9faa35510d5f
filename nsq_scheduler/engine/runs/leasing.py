"""Chooses the runs that this node starts: those whose turn has come, within every limit."""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import product
from typing import NamedTuple

from ...model.catalog import Catalog
from ...model.limit import Gate
from ...model.runs.run import Route, Run, RunState
from ...model.timers.timer import Timer
from ...settings import Settings
from ...store.nodes import Node
from ...store.runs.turns import Head
from ...store.session import Session
from ..clock import Clock
from ..committer import TimerTransaction
from ..loop import AT_ONCE
from .attempts import Attempts
from .room import Room

#: The most turns that one transaction reads, and how many more than the node has free slots.
PAGE_TURNS = 200
SPARE_TURNS = 32
#: A run or a line that cannot move is put off this long, to let in those behind it.
STAND_ASIDE_MS = 500
#: How soon to look again at a run that is due, but that another transaction or the horizon holds.
LOOK_AGAIN_MS = 10
#: How often to look at a line whose key is held back, since a retry by hand may end that early.
HELD_LOOK_AGAIN_MS = 60_000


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
    """Which runs to take from the heads of the lines, and when each line has its next turn."""

    def __init__(self, room: Room, gates: Mapping[str, Gate], now: int, until: int) -> None:
        self._room, self._gates, self._now, self._until = room, gates, now, until
        #: By run id.
        self.start_times: dict[int, int] = {}
        self.used_gates: dict[str, Gate] = {}
        self._sent_away: Counter[str] = Counter()

    def allowance(self, route: Route) -> int:
        slots, gate = self._room.slots_for(route), self._gates.get(route.limit_key)
        if gate is None:
            return slots
        return min(slots, gate.room(route.spacing_us, route.concurrency, self._now))

    def take(self, route: Route, heads: list[Head], most: int) -> None:
        due = [head for head in heads[: min(most, self.allowance(route))] if head.at <= self._until]
        gate = self._gates.get(route.limit_key)
        for head in due[: self._room.take(route, (head.size for head in due))]:
            self.start_times[head.id] = gate.admit(route.spacing_us, self._now) if gate else 0
            if gate and route.spacing_us:
                self.used_gates[route.limit_key] = gate

    def next_turn(self, route: Route, first: Head) -> int:
        gate = self._gates.get(route.limit_key)
        opens_at = gate.opens_at(route.spacing_us) if gate else 0
        if opens_at <= max(first.at, self._now):
            return first.at
        if gate and gate.held_until > self._now + HELD_LOOK_AGAIN_MS:
            return max(first.at, self._now + HELD_LOOK_AGAIN_MS)
        # Lines that share a rate come back one after another, not all for each start.
        ahead = self._sent_away[route.limit_key]
        self._sent_away[route.limit_key] += 1
        return opens_at + ahead * route.spacing_us // 1000


class Leasing:
    def __init__(
        self, settings: Settings, clock: Clock, catalog: Catalog, node: Node, attempts: Attempts
    ) -> None:
        self._lease_ms = settings.run_lease
        self._clock = clock
        self._catalog = catalog
        self._node = node
        self._attempts = attempts
        #: The ids of the runs that the last lease was for, in case it fails.
        self.chosen: list[int] = []
        #: By type and target, when this node last had to leave a run because it lacked that.
        self._lacked_at: dict[tuple[str, str], int] = {}

    @property
    def placements(self) -> list[tuple[str, str]]:
        return list(product(("", *self._node.roles), ("", self._node.name)))

    def can_run(self, route: Route) -> bool:
        if route.type in self._catalog.work_types:
            return self._node.can_take(route)
        # A refused message that was retried by hand, or a damaged run that must fail.
        return route.type in self._catalog.types or not route.type

    async def lease(
        self, tx: TimerTransaction, horizon: int, until: int, only: Collection[int] = ()
    ) -> Leased:
        """Lease what there is room for, of the runs due by `until` with a turn by `horizon`."""
        self.chosen = []
        session, room = tx.session, self._attempts.room()
        if room.free <= 0:
            self._attempts.recorder.alarm.set()  # Its results may be what fills the slots.
            return Leased([], [], None, crowded=True)
        page = min(room.free + SPARE_TURNS, PAGE_TURNS)
        turns = await session.turns.due(self.placements, horizon, page)
        if not turns:
            return Leased([], [], await session.turns.next_after(self.placements, horizon), False)
        page_is_full = sum(map(len, turns.values())) == page

        gates, contested = await self._take_gates(session, turns)
        now, barred = self._clock.now(), contested | self._attempts.recorder.keys_to_hold()
        plan, most = _Plan(room, gates, now, until), dict.fromkeys(turns, 0)
        for route in turns:
            if not self.can_run(route):
                self._lacked_at[route[:2]] = now
            elif route.limit_key not in barred:
                most[route] = plan.allowance(route)
        # One more than may be taken tells when the line's next turn is.
        lines = await session.turns.heads({route: count + 1 for route, count in most.items()})
        for route in sorted(filter(lines.get, lines), key=lambda route: lines[route][0].at):
            plan.take(route, [h for h in lines[route] if not only or h.id in only], most[route])
        self.chosen = list(plan.start_times)
        await session.gates.save(plan.used_gates)
        starting, too_late, taken = await self._begin(tx, plan.start_times, now)

        moves: dict[Route, int | None] = {}
        crowded = False
        for route, heads in lines.items():
            first = next((head for head in heads if head.id not in taken), None)
            at = plan.next_turn(route, first) if first else None
            if at is not None and at <= horizon:
                crowded |= self.can_run(route)
                if page_is_full and room.free > 0 and first == heads[0]:
                    at = now + STAND_ASIDE_MS
            moves[route] = at
        await session.turns.move(turns, moves)

        if taken and (page_is_full or room.batch_is_full):
            next_at: int | None = AT_ONCE
        elif page_is_full or contested or len(taken) < len(plan.start_times):
            next_at = now + LOOK_AGAIN_MS
        else:
            next_at = await session.turns.next_after(self.placements, horizon)
        return Leased(starting, too_late, next_at, crowded)

    async def _take_gates(
        self, session: Session, routes: Collection[Route]
    ) -> tuple[dict[str, Gate], set[str]]:
        """The gates that bear on these routes, locked, and the keys of those that others hold."""
        now = self._clock.now()
        stored = await session.gates.read({route.limit_key for route in routes})
        keys = {route.limit_key for route in routes if route.spacing_us or route.concurrency}
        await session.gates.create(keys - stored.keys(), now)
        keys |= {key for key, gate in stored.items() if gate.is_recovering(now)}
        gates = await session.gates.take(keys)
        return gates, keys - gates.keys()

    async def _begin(
        self, tx: TimerTransaction, start_times: Mapping[int, int], now: int
    ) -> tuple[list[tuple[Run, int]], list[Run], set[int]]:
        """The runs that start, those that are too late, and the ids of all that left the line."""
        # Another node may have made an attempt since the lines were read.
        runs = [run for run in await tx.session.runs.take(start_times) if run.at <= now]
        rows = await tx.session.timers.read([run.timer_id for run in runs], gated=True)
        parked = await tx.session.parked.holding_back([row.timer for row in rows.values()])
        starting, too_late = [], []
        for run in runs:
            if run.timer_id not in rows or run.timer_id in parked:
                run.at = now + STAND_ASIDE_MS  # A cancel for it may be among what is not applied.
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
            if tx.is_watched(timer):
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
