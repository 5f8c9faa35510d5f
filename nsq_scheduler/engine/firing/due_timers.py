"""Fires one batch of claimed timers.

The timers are written before the publish, and committed after it. Events and refused messages are
written in between; if the batch is then tried again, `SendOnce` leaves out what nsqd has confirmed.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import structlog

from ...errors import Invalid
from ...model.action import Action, Failure, Message, Work
from ...model.catalog import Catalog
from ...model.fire import Fire
from ...model.runs.run import Route, Run, RunState
from ...model.timers import progress
from ...model.timers.timer import Timer
from ...settings import Settings
from ...store.timers import Row
from ..clock import Clock
from ..committer import SAVE_SLICE_TIMERS, TimerTransaction
from ..containment import SendOnce
from ..metrics import Metrics
from ..runs.planning import RunPlanner

log = structlog.get_logger()

#: The most that one timer fires, and in bytes sends, before the others have a turn.
MAX_FIRES = 100
MAX_BYTES = 1024 * 1024
#: How long a timer with too many open runs waits before it is looked at again.
CROWDED_FOR_MS = 1000


def refused_run(timer: Timer, fire: Fire, action: Action, reason: str, node: str) -> Run:
    """Note in the timer that nsqd can never take this fire's message. Returns its failed run."""
    log.error("nsqd refused a message", id=timer.id, cause=reason)
    progress.note_refused(timer, fire, reason)
    now = fire.fired_at
    run = Run.of(fire, timer, Route(action.type), RunState.RUNNING, now)
    run.begin_attempt(node, now)
    run.end_attempt(now, "", Failure(reason))
    run.report_to(timer)
    return run


class DueTimers:
    def __init__(
        self,
        tx: TimerTransaction,
        rows: list[Row],
        until: int,
        now: int,
        *,
        settings: Settings,
        catalog: Catalog,
        on_fire: Sequence[Callable[[Action, Fire], None]],
    ) -> None:
        self._settings = settings
        self._catalog = catalog
        self._on_fire = on_fire
        self._tx = tx
        self._rows = rows
        #: Times up to `until` fire, and are recorded as fired at `now`.
        self._until = until
        self._now = now
        self._planner = RunPlanner(tx)
        self._share = min(self._settings.scheduler_batch_size // len(rows), MAX_FIRES)
        self._bodies: dict[str, list[bytes]] = defaultdict(list)
        self._senders: dict[str, list[tuple[Row, Fire]]] = defaultdict(list)
        self._due_times: list[int] = []
        self._fired_types: list[str] = []
        self._missed = 0

    async def advance(self) -> None:
        """Move every timer on, and write the result."""
        tx = self._tx
        due = [(row, self._action(row.timer)) for row in self._rows]
        await self._planner.prepare([(r, a) for r, a in due if isinstance(a, Work)], self._now)
        for start in range(0, len(due), SAVE_SLICE_TIMERS):
            await tx.session.send()
            for row, action in due[start : start + SAVE_SLICE_TIMERS]:
                self._advance(row, action)
            rows = self._rows[start : start + SAVE_SLICE_TIMERS]
            await tx.save(rows, self._settings.rescheduler_batch_size)
            await self._planner.save()
        await tx.session.flush()

    async def publish(self, sender: SendOnce, clock: Clock, metrics: Metrics) -> None:
        tx = self._tx
        refusals = await sender.publish(self._bodies, self._identify)
        sent_at = clock.now()
        # To undo these fires would undo those that nsqd has confirmed, and send them twice.
        tx.publish((r.topic, self._bodies[r.topic][r.index]) for r in refusals if r.temporary)
        refused = {(r.topic, r.index): r.reason for r in refusals if not r.temporary}
        amended = {}
        for topic, senders in self._senders.items():
            for index, (row, fire) in enumerate(senders):
                reason = refused.get((topic, index)) if refused else None
                if reason:
                    amended[row.key] = row
                    self._record_refusal(row, fire, reason)
                if tx.is_watched(row.timer):
                    self._announce(row.timer, fire, reason, sent_at)
        if amended:
            await tx.save(amended.values())
            await self._planner.save()
        tx.after_commit(lambda: self._count(metrics, sent_at))

    def _identify(self, topic: str, index: int) -> tuple[str, str]:
        return topic, self._senders[topic][index][1].id

    def _action(self, timer: Timer) -> Action | None:
        definition = timer.definition
        if definition is None or definition.ending:
            return None
        try:
            return self._catalog.read_stored(definition.action)
        except Invalid as error:
            raise Invalid("", f"the stored action cannot be read: {error}") from None

    def _advance(self, row: Row, action: Action | None) -> None:
        timer, now = row.timer, self._now
        if action is None:
            return
        most = self._share
        if most > 1:
            most = min(most, 1 + MAX_BYTES // (len(timer.payload) + 1))
        work = action if isinstance(action, Work) else None
        if work:
            most = min(most, self._planner.room(row))
            if most <= 0:
                timer.progress.held_until = now + CROWDED_FOR_MS
                return
        missed = timer.progress.missed
        fires = progress.take_due(timer, self._until, now, most, work is not None)
        self._missed += timer.progress.missed - missed
        for fire in fires:
            if work:
                self._planner.add(row, work, fire)
            elif isinstance(action, Message):
                self._bodies[action.topic].append(action.body(fire))
                self._senders[action.topic].append((row, fire))
            self._fired_types.append(action.type)
            self._due_times.append(row.at)
            for watcher in self._on_fire:
                self._tx.after_commit(partial(watcher, action, fire))
        if timer.progress.next_at is None:
            progress.finish_if_idle(timer, now)
            if timer.ending and len(fires) == 1 and not (fires[0].trigger or row.obeyed):
                row.only_fired_at = 0 if timer.schedule.repeats or progress.used_up(timer) else now

    def _record_refusal(self, row: Row, fire: Fire, reason: str) -> None:
        action = self._catalog.read(row.timer.action)
        run = refused_run(row.timer, fire, action, reason, self._settings.node)
        self._planner.record(row, run)
        self._tx.announce_failed(run)

    def _announce(self, timer: Timer, fire: Fire, error: str | None, sent_at: int) -> None:
        facts = {"fire_id": fire.id, "attempt": 1}
        self._tx.announce(timer, "task:start", self._now, **facts)
        facts["duration_ms"] = sent_at - self._now
        if error:
            self._tx.announce(timer, "task:failure", sent_at, **facts, error=error, final=True)
        else:
            self._tx.announce(timer, "task:success", sent_at, **facts)

    def _count(self, metrics: Metrics, sent_at: int) -> None:
        metrics.fires.update(self._fired_types)
        metrics.attempts["failed"] += self._planner.gave_way
        metrics.missed += self._missed
        metrics.observe_lateness(self._due_times, sent_at)
        log.debug("timers fired", count=len(self._due_times))
