"""Turns fires of actions that take time into runs: where they go, and whether they overlap."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from ...model.action import Work
from ...model.fire import Fire
from ...model.run import ONE_PASS_ROLE, Job, Route, Run, RunState
from ...model.timer import Timer
from ...store.nodes import LIVE_FOR, Node
from ...store.runs import OpenRun
from ...store.timers import Row
from ..committer import TimerTransaction

#: A timer with this many runs open on one node stops firing until some finish.
MAX_OPEN_RUNS = 100
#: Finished runs kept for each timer. They are trimmed to this every few runs.
HISTORY = 100
TRIM_EVERY = 25


class RunPlanner:
    """The runs of one batch of fires."""

    def __init__(self, tx: TimerTransaction) -> None:
        self._tx = tx
        self._open: dict[bytes, list[OpenRun]] = defaultdict(list)
        self._nodes: list[Node] = []
        self._new: list[Run] = []
        self._to_trim: set[bytes] = set()

    async def prepare(self, due: Sequence[tuple[Row, Work]], now: int) -> None:
        session = self._tx.session
        self._open = await session.runs.open_runs(
            [row.key for row, _ in due if row.timer.work.busy or row.timer.work.generation]
        )
        if any(action.node.all for _, action in due):
            recent = await session.nodes.read(now - LIVE_FOR)
            self._nodes = [n for n in recent if n.is_live(now) and ONE_PASS_ROLE not in n.roles]

    def room(self, row: Row) -> int:
        """How many more times this timer may fire before its runs pile up."""
        per_node = Counter(run.node for run in self._open[row.key])
        return MAX_OPEN_RUNS - max(per_node.values(), default=0)

    def add(self, row: Row, action: Work, fire: Fire) -> None:
        timer, open_runs = row.timer, self._open[row.key]
        overlap = action.overlap or _usual_overlap(timer, fire)
        role = action.node.role or ""
        timer.work.busy = True
        if action.node.all:
            timer.progress.error = ""  # None of these runs clears it by succeeding.
        for node in self._nodes_for(action):
            state = RunState.WAITING
            if overlap != "allow" and any(run.node == node for run in open_runs):
                state = RunState.QUEUED if overlap == "queue" else RunState.SKIPPED
            route = Route(action.type, action.target, role, node)
            job = Job(fire, timer.action, route, timer.work.generation)
            if state is RunState.SKIPPED:
                self.record(row, Run(job, state, fire.fired_at))
            else:
                # Due from when the timer was, so that catch-up does not hold it a second time.
                self.record(row, Run(job, state, row.at))
                open_runs.append(OpenRun(0, state, node))

    def record(self, row: Row, run: Run) -> None:
        self._new.append(run)
        fired = row.timer.history.fires_filed + len(row.timer.history.fires)
        if fired > HISTORY and fired % TRIM_EVERY == 0:
            self._to_trim.add(row.key)

    async def save(self) -> None:
        await self._tx.add_runs(self._new)
        await self._tx.session.runs.trim(self._to_trim, HISTORY)
        self._new, self._to_trim = [], set()

    def _nodes_for(self, action: Work) -> list[str]:
        """A name for each run to make. With none live, one run waits for the first to come."""
        role = action.node.role
        names = [
            node.name
            for node in (self._nodes if action.node.all else ())
            if (not role or role in node.roles) and node.has(action.type, action.target)
        ]
        return names or [""]


def _usual_overlap(timer: Timer, fire: Fire) -> str:
    schedule = timer.schedule
    regular = schedule.repeats and not fire.trigger and schedule.misfire != "all"
    return "skip" if regular else "queue"
