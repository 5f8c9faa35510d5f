"""Turns fires of actions that take time into runs: where they go, and whether they overlap."""

from collections import Counter
from collections.abc import Sequence

from ...model.action import Work
from ...model.fire import Fire
from ...model.runs.filter import LAST
from ...model.runs.run import LEASED, ONE_PASS_ROLE, OPEN, Route, Run, RunState
from ...model.timers import progress
from ...model.timers.timer import Timer
from ...store.nodes import LIVE_FOR_MS, Node
from ...store.runs.rows import OpenRun
from ...store.timers import Row
from ..committer import TimerTransaction

#: A timer with this many runs open in one queue makes no more there until some finish.
MAX_OPEN_RUNS = 100
#: How long a timer with too many open runs waits before it is looked at again.
CROWDED_FOR_MS = 1000
#: How many of a timer's runs are kept once they are over. They are trimmed every few runs.
RUNS_KEPT = 1000
TRIM_EVERY_RUNS = 100


class RunPlanner:
    """The runs of one batch of fires."""

    def __init__(self, tx: TimerTransaction) -> None:
        self._tx = tx
        #: By timer, oldest first. Those that a fire may change are locked, and here whole.
        self._open: dict[str, list[OpenRun | Run]] = {}
        self._nodes: list[Node] = []
        self._new: list[Run] = []
        self._changed: dict[int, Run] = {}
        self._to_trim: set[str] = set()
        #: How many runs have failed by giving way to a newer one.
        self.gave_way = 0

    async def prepare(self, due: Sequence[tuple[Row, Work]], now: int) -> None:
        session = self._tx.session
        # After a cancel a timer is not busy, though an attempt may still be under way.
        overlaps = {
            row.timer.id: action.overlap
            for row, action in due
            if row.timer.work.busy or row.timer.work.generation
        }
        found = await session.runs.open_runs(overlaps)
        may_change = [
            run.id
            for timer_id, runs in found.items()
            if overlaps[timer_id] == "replace"
            or (overlaps[timer_id] in (None, "skip") and _any_retrying(runs))
            for run in runs
        ]
        whole = {run.id: run for run in await session.runs.lock(may_change)}
        self._open = {name: [whole.get(r.id, r) for r in runs] for name, runs in found.items()}
        if any(action.node.all for _, action in due):
            recent = await session.nodes.read(now - LIVE_FOR_MS)
            self._nodes = [n for n in recent if n.is_live(now) and ONE_PASS_ROLE not in n.roles]

    def fire(self, row: Row, action: Work, until: int, now: int, most: int) -> list[Fire]:
        """Make runs of the timer's due times, as far as its queues have room."""
        timer, longest = row.timer, [0, 0]
        for (_, backfill), length in Counter(r.queue for r in self._open.get(timer.id, ())).items():
            longest[backfill] = max(longest[backfill], length)
        room, backfill_room = (max(min(most, MAX_OPEN_RUNS - length), 0) for length in longest)
        fires = progress.take_due(timer, until, now, room, True, backfill_room, self._tx.on_traced)
        for fire in fires:
            self._add(row, action, fire)
        if not fires and not (room and backfill_room):
            # A backfill that has to wait does not delay the next regular time.
            regular_at = progress.scheduled_at(timer) if room else None
            if regular_at is None or regular_at <= until:  # Or it waits for its window.
                regular_at = LAST
            timer.progress.deferred_until = min(now + CROWDED_FOR_MS, regular_at)
        return fires

    def _add(self, row: Row, action: Work, fire: Fire) -> None:
        timer = row.timer
        open_runs = self._open.setdefault(timer.id, [])
        for node in self._nodes_for(action) if action.node.all else ("",):
            queue = node, fire.backfill
            earlier = [run for run in open_runs if run.queue == queue and run.state in OPEN]
            state = self._overlap(timer, action, fire, earlier) if earlier else RunState.WAITING
            # Due from when the timer was, so that the horizon does not delay it a second time.
            run = Run.of(fire, timer, Route.of(action, node), state, row.at)
            run.job.path = action.path
            self.record(row, run)
            if state is not RunState.SKIPPED:
                open_runs.append(run)
        timer.work.busy = True
        if action.node.all:
            timer.progress.error = ""  # None of these runs clears it by succeeding.

    def record(self, row: Row, run: Run) -> None:
        self._new.append(run)
        if (count := run.job.fire.run) > RUNS_KEPT and count % TRIM_EVERY_RUNS == 0:
            self._to_trim.add(row.timer.id)

    async def save(self) -> None:
        changed = self._changed.values()
        await self._tx.save_runs(changed)
        await self._tx.announce_failed_runs([r for r in changed if r.state is RunState.FAILED])
        await self._tx.add_runs(self._new)
        for timer_id in self._to_trim:
            await self._tx.session.runs.trim(timer_id, RUNS_KEPT)
        self._new, self._changed, self._to_trim = [], {}, set()

    def _overlap(
        self, timer: Timer, action: Work, fire: Fire, earlier: list[OpenRun | Run]
    ) -> RunState:
        """Deal with the timer's open runs in one queue. Returns the state of the new one."""
        overlap, now = _overlap_for(timer, action, fire), fire.fired_at
        whole = [run for run in earlier if isinstance(run, Run)]
        if overlap == "replace":
            for run in whole:
                self._move(
                    run, RunState.STOPPING if run.state in LEASED else RunState.CANCELLED, now
                )
        elif overlap == "skip" and not fire.trigger and _any_retrying(whole):
            self._give_way(timer, whole, now)
        if overlap == "allow" or not any(run.state in OPEN for run in earlier):
            return RunState.WAITING
        return RunState.SKIPPED if overlap == "skip" else RunState.QUEUED

    def _give_way(self, timer: Timer, earlier: list[Run], now: int) -> None:
        """Fail what waits for a retry, or it would have every regular time skipped for days."""
        for run in earlier:
            if run.state is RunState.RETRYING:
                self._move(run, RunState.FAILED, now)
                timer.work.has_failed_runs = True
                self.gave_way += 1
                facts = {"fire_id": run.job.fire.id, "attempt": run.attempts, "duration_ms": 0}
                self._tx.announce(timer, "task:failure", now, **facts, error=run.error, final=True)
        left = [run for run in earlier if run.state in OPEN]
        if left and all(run.state is RunState.QUEUED for run in left):
            self._move(left[0], RunState.WAITING, now)

    def _move(self, run: Run, state: RunState, now: int) -> None:
        if state in OPEN:
            run.state = state
        else:
            run.finish(state, now)
        if run.id:  # Else it is among the new ones.
            self._changed[run.id] = run

    def _nodes_for(self, action: Work) -> list[str]:
        """A name for each run to make. With none live, one run waits for the first to come."""
        role = action.node.role
        names = [
            node.name
            for node in self._nodes
            if (not role or role in node.roles) and node.has(action.type, action.target)
        ]
        return names or [""]


def _any_retrying(runs: Sequence[OpenRun | Run]) -> bool:
    return any(run.state is RunState.RETRYING for run in runs)


def _overlap_for(timer: Timer, action: Work, fire: Fire) -> str:
    # A backfill's times all fire at once, so they would skip, replace or overtake each other.
    if action.overlap and not fire.backfill:
        return action.overlap
    schedule = timer.schedule
    regular = schedule.repeats and not fire.trigger and schedule.misfire != "all"
    return "skip" if regular else "queue"
