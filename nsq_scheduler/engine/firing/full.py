"""Fires any timer, as a `Timer`: it advances the schedule, and makes messages or runs."""

import structlog

from ...errors import Invalid
from ...model.action import Action, Failure, Work
from ...model.catalog import Catalog
from ...model.fire import Fire
from ...model.runs.run import Route, Run, RunState
from ...model.timers import progress
from ...model.timers.timer import Timer
from ...model.traces import logged_trace
from ...settings import Settings
from ...store.timers import Row
from ..loop import TimeSlice
from ..runs.planning import RunPlanner
from .batch import Batch

log = structlog.get_logger()

#: The most that one timer fires, and in bytes sends, in one batch.
MAX_FIRES = 100
MAX_BYTES = 1024 * 1024
#: The most work in one batch. The timers that it does not come to wait for the next.
WORK_SECONDS = 0.1


def refused_run(timer: Timer, fire: Fire, action: Action, reason: str, node: str) -> Run:
    """Note in the timer that nsqd can never take this fire's message. Returns its failed run."""
    log.error("nsqd refused a message", id=timer.id, cause=reason, **logged_trace(fire.trace))
    progress.note_refused(timer, fire, reason)
    now = fire.fired_at
    run = Run.of(fire, timer, Route(action.type), RunState.RUNNING, now)
    run.begin_attempt(node, now)
    run.end_attempt(now, "", Failure(reason))
    run.report_to(timer)
    return run


def read_action(catalog: Catalog, spec: str) -> Action:
    try:
        return catalog.read_stored(spec) or catalog.read(spec)  # The second raises the cause.
    except Invalid as error:
        raise Invalid("", f"the stored action cannot be read: {error}") from None


class FullFires:
    def __init__(self, batch: Batch, catalog: Catalog, settings: Settings) -> None:
        self._batch = batch
        self._catalog = catalog
        self._settings = settings
        self._planner = RunPlanner(batch.tx)
        self._rows: dict[str, Row] = {}
        #: The fires that are messages and have events.
        self._watched: list[Fire] = []

    async def advance(self, rows: list[Row]) -> None:
        """Move the timers on, and write the result."""
        if not rows:
            return
        batch, catalog = self._batch, self._catalog
        due = [(r, read_action(catalog, r.timer.action) if r.timer.live else None) for r in rows]
        await self._planner.prepare([(r, a) for r, a in due if isinstance(a, Work)], batch.now)
        share = min(self._settings.scheduler_batch_size // len(rows), MAX_FIRES)
        time_slice = TimeSlice()
        for row, action in due:
            if time_slice.used_seconds > WORK_SECONDS:
                batch.stopped_at = row.at
                break
            self._rows[row.timer.id] = row
            if action:
                self._advance(row, action, share)
            if time_slice.is_over():
                await time_slice.pass_on()
        await batch.tx.save(self._rows.values(), self._settings.rescheduler_batch_size)
        await self._planner.save()
        batch.failed_runs += self._planner.gave_way

    async def record_refusals(self, refused: list[tuple[Fire, str]], were_plain: list[Row]) -> None:
        """Give each of these fires a failed run."""
        tx, rows = self._batch.tx, self._rows | {row.timer.id: row for row in were_plain}
        for fire, reason in refused:
            row = rows[fire.timer_id]
            action = self._catalog.read(row.timer.action)
            run = refused_run(row.timer, fire, action, reason, self._settings.node)
            self._planner.record(row, run)
            tx.announce_failed(run)
            if tx.has_events(row.timer):
                self._batch.announce(fire, row.timer.notify, reason)
        await tx.save([rows[name] for name in {fire.timer_id for fire, _ in refused}])
        await self._planner.save()

    def announce(self, refused: list[tuple[Fire, str]]) -> None:
        failed = {fire.id for fire, _ in refused}
        for fire in self._watched:
            if not failed or fire.id not in failed:
                self._batch.announce(fire, self._rows[fire.timer_id].timer.notify)

    def _advance(self, row: Row, action: Action, most: int) -> None:
        batch, timer = self._batch, row.timer
        if most > 1:
            most = min(most, 1 + MAX_BYTES // (len(timer.payload) + 1))
        missed = timer.progress.missed
        if isinstance(action, Work):
            fires = self._planner.fire(row, action, batch.until, batch.now, most)
        else:
            fires = progress.take_due(
                timer, batch.until, batch.now, most, on_traced=batch.tx.on_traced
            )
            if batch.tx.has_events(timer):
                self._watched += fires
        batch.missed += timer.progress.missed - missed
        if fires:
            batch.add(action, fires, [row.at] * len(fires))
        if timer.progress.next_at is None:
            progress.finish_if_idle(timer, batch.now)
