"""Fires one batch of claimed timers.

All writes come before the publish, so a deadlock can never make a message go out twice. Only a
fault between nsqd's OK and the commit can.
"""

from collections import Counter, defaultdict
from functools import partial

import structlog

from ..errors import Invalid
from ..model import progress
from ..model.action import Action, Failure, Message, Work
from ..model.fire import Fire
from ..model.run import Job, Route, Run, RunState
from ..model.timer import Timer
from ..store.timers import Row
from .change import SLICE, Change
from .dispatch import Dispatch

log = structlog.get_logger()

#: The most that one timer fires, and in bytes sends, before the others have a turn.
MAX_FIRES = 100
MAX_BYTES = 1024 * 1024
#: How long (ms) a timer with too many open runs waits before it is looked at again.
CROWDED_FOR = 1000


class Batch:
    def __init__(self, change: Change, rows: list[Row], until: int, now: int) -> None:
        self._change = change
        self._rows = rows
        #: Times up to `until` fire, and are recorded as fired at `now`.
        self._until = until
        self._now = now
        self._dispatch = Dispatch(change)
        self._share = min(change.context.settings.scheduler_batch_size // len(rows), MAX_FIRES)
        self._bodies: dict[str, list[bytes]] = defaultdict(list)
        self._senders: dict[str, list[tuple[Row, Fire]]] = defaultdict(list)
        self._due_times: list[int] = []
        self._fires: Counter[str] = Counter()
        self._missed = 0

    async def advance(self) -> None:
        """Move every timer on, and write the result."""
        change = self._change
        due = [(row, self._action(row.timer)) for row in self._rows]
        await self._dispatch.prepare([(r, a) for r, a in due if isinstance(a, Work)], self._now)
        for start in range(0, len(due), SLICE):
            await change.tx.send()
            for row, action in due[start : start + SLICE]:
                try:
                    self._advance(row, action)
                except Exception as error:  # A plug-in's, or damage in the store: it fails alone.
                    log.exception("timer cannot be fired", id=row.timer.id)
                    progress.set_aside(row.timer, f"cannot be fired: {error!r}", self._now)
            rows = self._rows[start : start + SLICE]
            await change.save(rows, change.context.settings.rescheduler_batch_size)
            await self._dispatch.save()
        await change.tx.flush()

    async def publish(self) -> None:
        change, context = self._change, self._change.context
        refusals = await context.publisher.publish(self._bodies)
        sent_at = context.clock.now()
        refused = {(refusal.topic, refusal.index): refusal.reason for refusal in refusals}
        amended = {}
        for topic, senders in self._senders.items():
            for index, (row, fire) in enumerate(senders):
                reason = refused.get((topic, index)) if refused else None
                if reason:
                    amended[row.key] = row
                    self._record_refusal(row, fire, reason)
                if change.is_watched(row.timer):
                    self._announce(row.timer, fire, reason, sent_at)
        if amended:
            await change.save(amended.values())
            await self._dispatch.save()
        change.after_commit(lambda: self._count(sent_at))

    def _action(self, timer: Timer) -> Action | None:
        if not timer.live:
            return None
        try:
            return self._change.context.catalog.read_stored(timer.action)
        except Invalid as error:
            log.error("stored action cannot be read", id=timer.id, cause=str(error))
            progress.set_aside(timer, f"the stored action cannot be read: {error}", self._now)
            return None

    def _advance(self, row: Row, action: Action | None) -> None:
        timer, now = row.timer, self._now
        if action is None:
            return
        most = self._share
        if most > 1:
            most = min(most, 1 + MAX_BYTES // (len(timer.payload) + 1))
        if isinstance(action, Work):
            most = min(most, self._dispatch.room(row))
            if most <= 0:
                timer.held_until = now + CROWDED_FOR
                return
        missed = timer.missed
        fires = progress.take_due(timer, self._until, now, most)
        self._missed += timer.missed - missed
        for fire in fires:
            if isinstance(action, Message):
                self._bodies[action.topic].append(action.body(fire))
                self._senders[action.topic].append((row, fire))
                progress.note_published(timer, fire.due_at, now, fire.trigger)
            elif isinstance(action, Work):
                self._dispatch.add(row, action, fire)
            self._fires[action.type] += 1
            self._due_times.append(row.at)
            for watcher in self._change.context.on_fire:
                self._change.after_commit(partial(watcher, action, fire))
        if timer.next_at is None:
            progress.finish_if_idle(timer, now)
            if timer.ending and len(fires) == 1 and not (fires[0].trigger or row.obeyed):
                row.only_fired_at = 0 if timer.schedule.repeats else now

    def _record_refusal(self, row: Row, fire: Fire, reason: str) -> None:
        timer, change, now = row.timer, self._change, self._now
        log.error("nsqd refused a message", id=timer.id, cause=reason)
        progress.note_refused(timer, fire, reason)
        route = Route(change.context.catalog.read(timer.action).type)
        run = Run(Job(fire, timer.action, route, timer.generation), RunState.RUNNING, now)
        run.begin_attempt(change.context.settings.node, now)
        run.end_attempt(now, "", Failure(reason))
        self._dispatch.record(row, run)
        change.announce_failed(run)

    def _announce(self, timer: Timer, fire: Fire, error: str | None, sent_at: int) -> None:
        facts = {"fire_id": fire.id, "attempt": 1}
        self._change.announce(timer, "task:start", self._now, **facts)
        facts["duration_ms"] = sent_at - self._now
        if error:
            self._change.announce(timer, "task:failure", sent_at, **facts, error=error, final=True)
        else:
            self._change.announce(timer, "task:success", sent_at, **facts)

    def _count(self, sent_at: int) -> None:
        metrics = self._change.context.metrics
        metrics.fires += self._fires
        metrics.missed += self._missed
        metrics.observe_lateness(self._due_times, sent_at)
        log.debug("timers fired", count=len(self._due_times))
