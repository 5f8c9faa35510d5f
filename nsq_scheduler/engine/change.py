"""A transaction that changes timers, with the events and wake-ups that follow from it."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from typing import Any, TypeVar

import msgspec

from ..model.run import Run, RunState
from ..model.timer import Timer
from ..model.views import show_action, show_run
from ..schedules import format_time
from ..store import outbox, runs, timer_writes
from ..store.timers import Row
from ..store.transaction import Transaction
from .context import Context
from .hooks import Event

T = TypeVar("T")

#: A batch is saved this many timers at a time, so the database writes while Python goes on.
SLICE = 200


class Change:
    def __init__(self, context: Context, tx: Transaction) -> None:
        self.context = context
        self.tx = tx
        self._all_events_wanted = bool(context.settings.events_topic or context.hooks)
        self._saved: list[Row] = []
        self._events: list[Event] = []
        self._messages: list[tuple[str, bytes]] = []
        self._after_commit: list[Callable[[], None]] = []

    async def save(self, rows: Collection[Row], statement_rows: int = 10_000) -> None:
        due = await timer_writes.save(self.tx, rows, statement_rows)
        self._saved += rows
        self.after_commit(partial(self.context.timer_due.set, due))

    async def add_runs(self, new: Sequence[Run]) -> None:
        await runs.add(self.tx, new)
        if any(run.state is RunState.WAITING for run in new):
            self.after_commit(self.context.run_due.set)

    def after_commit(self, callback: Callable[[], None]) -> None:
        self._after_commit.append(callback)

    def is_watched(self, timer: Timer) -> bool:
        return self._all_events_wanted or bool(timer.notify)

    def announce(self, timer: Timer, name: str, at: int, **facts: Any) -> None:
        if not self.is_watched(timer):
            return
        event = {"event": name, "id": timer.id, "at": format_time(at), **facts}
        self._events.append(event)
        if topics := {timer.notify, self.context.settings.events_topic or ""} - {""}:
            body = msgspec.json.encode(event)
            self._messages += [(topic, body) for topic in topics]

    def announce_ending(self, row: Row) -> None:
        """Say so if the timer has ended since this was last asked."""
        timer = row.timer
        was, row.ending = row.ending, timer.ending
        if timer.ending == was:
            return
        if timer.ending == "cancelled":
            self.announce(timer, "timer:cancelled", timer.ended_at)
        elif timer.ending:
            self.announce(timer, "timer:completed", timer.ended_at, state=timer.ending)

    def announce_failed(self, run: Run) -> None:
        """Tell the failed topic of a run that is out of attempts."""
        job, shown = run.job, show_run(run)
        del shown["history"]
        notice = {"id": job.fire.timer_id, "error": shown["error"], "run": shown}
        action = show_action(job.action, job.fire.payload, self.context.catalog)
        body = msgspec.json.encode(notice | {"action": action})
        if len(body) > self.context.publisher.max_msg_size:
            body = msgspec.json.encode(notice)
        self._messages.append((self.context.settings.failed_topic, body))

    async def _before_commit(self) -> None:
        for row in self._saved:
            if self._all_events_wanted or row.timer.notify:
                self.announce_ending(row)
        await outbox.add(self.tx, self._messages)

    def _committed(self) -> None:
        # Letting go of them breaks the cycles that would keep a whole batch in memory.
        callbacks, self._after_commit = self._after_commit, []
        for callback in callbacks:
            callback()
        for event in self._events:
            self.context.hooks.dispatch(event)
        if self._messages:
            self.context.outbox_filled.set()


async def make_change(context: Context, work: Callable[[Change], Awaitable[T]]) -> T:
    """Run `work` in a transaction. It may be run again, so it changes nothing else."""

    async def attempt(tx: Transaction) -> tuple[Change, T]:
        change = Change(context, tx)
        result = await work(change)
        await change._before_commit()
        return change, result

    change, result = await context.database.transact(attempt)
    change._committed()
    return result
