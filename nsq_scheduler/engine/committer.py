"""Transactions that change timers, with the events and wake-ups that follow from them."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from ..model.fire import Fire
from ..model.runs.run import Run
from ..model.timers.plain import Plain
from ..model.timers.timer import Timer
from ..store.outbox import Outgoing
from ..store.session import Session
from ..store.store import Store
from ..store.timers import PlainRow, Row
from . import spans
from .events import Events
from .loop import Wakeups

T = TypeVar("T")


class TimerTransaction:
    def __init__(self, session: Session, events: Events, wakeups: Wakeups) -> None:
        self.session = session
        self.wakeups = wakeups
        #: A dry run turns this off: nothing reads its writes, so they need not be made and undone.
        self.saves = True
        #: Whether every timer has events. If not, only those with `notify` do.
        self.has_all_events = events.wants_all_events
        self._events = events
        self._saved: list[Row] = []
        self._outgoing: list[Outgoing] = []
        self._after_commit: list[Callable[[], None]] = []
        self._after_rollback: list[Callable[[], None]] = []

    async def save(self, rows: Collection[Row], statement_rows: int = 10_000) -> None:
        if self.saves:
            due = await self.session.timers.save(rows, statement_rows)
            self._saved += rows
            if erasing := [row.key for row in rows if row.timer.work.erasing]:
                await self.session.tags.add_skipped(erasing)
                self.after_commit(self.wakeups.tag_commanded.set)
            self.after_commit(partial(self.wakeups.timer_due.set, due))

    async def save_plain(self, new: Mapping[str, Plain], changed: Sequence[PlainRow]) -> None:
        timers, wake_up = self.session.timers, self.wakeups.timer_due.set
        if self.saves and new:
            self.after_commit(partial(wake_up, await timers.add_plain(new)))
        if self.saves and changed:
            self.after_commit(partial(wake_up, await timers.save_plain(changed)))

    async def add_runs(self, new: Sequence[Run]) -> None:
        self.after_commit(partial(self.wakeups.run_due.set, await self.session.runs.add(new)))

    async def save_runs(self, runs: Collection[Run]) -> None:
        self.after_commit(partial(self.wakeups.run_due.set, await self.session.runs.save(runs)))

    def publish(self, messages: Iterable[Outgoing]) -> None:
        """Through the outbox, so they go out if and only if this commits."""
        self._outgoing += messages

    def after_commit(self, callback: Callable[[], None]) -> None:
        self._after_commit.append(callback)

    def after_rollback(self, callback: Callable[[], None]) -> None:
        """It is also called if the connection is lost during the commit."""
        self._after_rollback.append(callback)

    @property
    def on_traced(self) -> Callable[[Fire, bool], None] | None:
        """Gives a traced fire its span, if spans are exported. See `Tracer.fire`."""
        return partial(spans.tracer.fire, self.after_commit) if spans.tracer else None

    def has_events(self, timer: Timer) -> bool:
        return self.has_all_events or bool(timer.notify)

    def announce(self, timer: Timer, name: str, at: int, **facts: Any) -> None:
        if self.has_events(timer):
            self.announce_id(timer.id, timer.notify, name, at, **facts)

    def announce_id(self, timer_id: str, notify: str, name: str, at: int, **facts: Any) -> None:
        event, messages = self._events.event(timer_id, notify, name, at, **facts)
        self.publish(messages)
        self.after_commit(partial(self._events.tell_hooks, event))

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
        self.publish([self._events.failed_run(run)])

    async def announce_failed_runs(self, stored: Sequence[Run]) -> None:
        """Like `announce_failed`, for runs that were read without their payloads."""
        await self.session.runs.load_payloads(stored)
        for run in stored:
            self.announce_failed(run)

    async def _before_commit(self) -> None:
        for row in self._saved:
            if self.has_events(row.timer):
                self.announce_ending(row)
        if self._outgoing:
            await self.session.outbox.add(self._outgoing)
            self.after_commit(self.wakeups.outbox_filled.set)

    def _end(self, is_committed: bool) -> None:
        callbacks = self._after_commit if is_committed else self._after_rollback
        # The callbacks refer to this object. Kept, that cycle would hold a whole batch in memory.
        self._after_commit, self._after_rollback = [], []
        for callback in callbacks:
            callback()


class Committer:
    def __init__(self, store: Store, events: Events, wakeups: Wakeups) -> None:
        self.store = store
        self._events = events
        self.wakeups = wakeups

    async def commit(self, work: Callable[[TimerTransaction], Awaitable[T]], **options: bool) -> T:
        """Run `work` in a transaction, as `Store.transact` does. It must change nothing else."""
        tx: TimerTransaction | None = None

        async def attempt(session: Session) -> T:
            nonlocal tx
            if tx:
                tx._end(is_committed=False)
            tx = TimerTransaction(session, self._events, self.wakeups)
            result = await work(tx)
            await tx._before_commit()
            return result

        is_committed = False
        try:
            result = await self.store.transact(attempt, **options)
            is_committed = True
            return result
        finally:
            if tx:
                tx._end(is_committed)
