"""Retries and dismisses runs for a person: one, or a selection of many."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from ...errors import Invalid, Unavailable
from ...model.action import Work
from ...model.catalog import Catalog
from ...model.ordering.stamp import NS_PER_MS
from ...model.runs.filter import Place, RunFilter, Selection, Span, Verb
from ...model.runs.run import IN_LINE, LEASED, OPEN, Route, Run, RunState
from ...model.timers import progress
from ...model.timers.timer import Timer
from ...model.timers.triggers import PendingTrigger
from ...queries.runs import Search
from ...store.runs.search import Found
from ...store.session import Session
from ...store.timers import Row
from ..clock import Clock
from ..committer import Committer, TimerTransaction
from ..following import follow
from ..loop import AT_ONCE, Alarm, Loop
from ..run_queues import start_next_or_end
from .planning import MAX_OPEN_RUNS

#: Small, so that their timers are not locked for long.
BATCH_RUNS = 100
#: How many runs are checked at once for a cancelled timer.
CHECK_RUNS = 500
#: How long a request works on its own selection. The rest is stored, and done in the background.
ANSWER_WITHIN_SECONDS = 0.5
#: The pause before a request tries again for a timer that another transaction has locked.
LOCKED_FOR_SECONDS = 0.02
#: The pause before a stored batch tries again for a timer that is locked or has many open runs.
POSTPONE_MS = 500
#: A retry of many waits while a timer has this many open runs. It leaves room for regular times.
MOST_OPEN_RUNS = MAX_OPEN_RUNS // 2

#: The states that each verb changes.
_TAKES = {
    "retry": IN_LINE | {RunState.FAILED},
    "dismiss": frozenset(RunState) - {RunState.SUCCEEDED, RunState.STOPPING, RunState.DISMISSED},
}


class _Outcome(NamedTuple):
    changed: list[Run]
    #: Why each of the others cannot be changed.
    refusals: list[str]
    #: By timer, the ids of the runs that must wait for it.
    waiting: dict[str, list[int]]


class ByHand(Loop):
    def __init__(
        self,
        keep_failed_ms: int,
        clock: Clock,
        committer: Committer,
        catalog: Catalog,
        search: Search,
    ) -> None:
        super().__init__(Alarm(clock))
        self._keep_failed_ms = keep_failed_ms
        self._clock = clock
        self._committer = committer
        self._catalog = catalog
        self._search = search

    async def one(self, verb: Verb, run_id: int) -> None:
        """It does nothing if there is no such run. Raises Invalid."""

        async def work(tx: TimerTransaction) -> bool:
            outcome = await self._apply(tx, Selection(verb, False, [run_id]), paced=False)
            for refusal in filter(None, outcome.refusals):
                raise Invalid("id", refusal)
            return not outcome.waiting

        await self._once_unlocked(work)

    async def select(
        self, verb: Verb, wanted: RunFilter, span: Span, backfills: bool = False
    ) -> tuple[Selection, int]:
        """The matching runs that the verb can change, and how many runs and times it covers."""
        now, only_failed = self._clock.now(), wanted.states == (RunState.FAILED,)
        wanted = replace(wanted, states=tuple(_TAKES[verb].intersection(wanted.states)))
        ids: list[int] = []
        async for found in self._search.all(wanted, span):
            if verb == "dismiss":
                ids += (each.place.id for each in found)
                continue
            for start in range(0, len(found), CHECK_RUNS):
                check = partial(_not_cancelled, found[start : start + CHECK_RUNS])
                ids += await self._search.read(check)
        selection = Selection(verb, only_failed, [run_id for run_id, _ in groupby(sorted(ids))])
        if not backfills:
            return selection, len(selection.ids)
        selection.backfills = wanted.timer, now
        rows = await self._search.read(lambda session: session.timers.read([wanted.timer]))
        times = sum(len(each.times or ()) for each in _backfills(rows[wanted.timer].timer, now))
        return selection, len(selection.ids) + times

    async def many(self, selection: Selection) -> int:
        """Returns how many runs it has changed, or will."""
        count, answer_by = 0, time.monotonic() + ANSWER_WITHIN_SECONDS
        if selection.backfills:
            count = await self._drop_backfills(*selection.backfills)
        # Dismissing the newest first keeps a queued run from starting when the one ahead goes.
        ids = selection.ids if selection.verb == "retry" else selection.ids[::-1]
        rest: list[tuple[str, Selection]] = []
        for start in range(0, len(ids), BATCH_RUNS):
            batch = selection.part(ids[start : start + BATCH_RUNS])
            if time.monotonic() >= answer_by:
                rest.append(("", batch))
                continue
            outcome = await self._committer.commit(partial(self._apply, batch=batch))
            count += len(outcome.changed)
            rest += ((timer_id, batch.part(some)) for timer_id, some in outcome.waiting.items())
        if rest:
            await self._committer.commit(lambda tx: tx.session.run_bulk.add(rest, 0))
            self.alarm.set()
        return count + sum(len(batch.ids) for _, batch in rest)

    async def step(self, wanted_at: int) -> int | None:
        return await self._committer.commit(self._carry_on)

    async def _carry_on(self, tx: TimerTransaction) -> int | None:
        """Apply a stored batch, or else dismiss what has been failed for KEEP_FAILED."""
        now, stored = self._clock.now(), tx.session.run_bulk
        if taken := await stored.take(now):
            batch_id, timer_id, batch = taken
            waiting, until = (await self._apply(tx, batch)).waiting, now + POSTPONE_MS
            if timer_id in waiting:
                await stored.postpone(batch_id, timer_id, batch.part(waiting[timer_id]), until)
            else:
                await stored.delete(batch_id)
                await stored.add(((name, batch.part(ids)) for name, ids in waiting.items()), until)
            return AT_ONCE
        failed, old = RunFilter((RunState.FAILED,)), Span(high=Place(now - self._keep_failed_ms, 0))
        found, _ = await tx.session.run_search.find(failed, old, BATCH_RUNS, BATCH_RUNS, False)
        outcome = await self._apply(tx, Selection("dismiss", True, [f.place.id for f in found]))
        return AT_ONCE if outcome.changed else await stored.next_after(now)

    async def _drop_backfills(self, timer_id: str, asked_by: int) -> int:
        """Drop their times, and the runs that wait, also those made since. Returns how many."""
        count = 0

        async def work(tx: TimerTransaction) -> bool:
            nonlocal count
            rows = await tx.session.timers.lock([timer_id], skip_held=True)
            if not rows:
                return False
            timer = rows[timer_id].timer
            pending = _backfills(timer, asked_by)
            times = sum(len(each.times or ()) for each in pending)
            for each in pending:
                assert timer.triggers
                timer.triggers.finish(each)
            progress.finish_if_idle(timer, self._clock.now())
            await tx.save(rows.values())
            open_runs = (await tx.session.runs.open_runs(rows))[timer_id]
            runs = await tx.session.runs.lock([run.id for run in open_runs])
            ids = [r.id for r in runs if r.state not in LEASED and _is_backfilled(r, asked_by)]
            count = times + len((await self._apply(tx, Selection("dismiss", False, ids))).changed)
            return True

        await self._once_unlocked(work)
        return count

    async def _once_unlocked(self, work: Callable[[TimerTransaction], Awaitable[bool]]) -> None:
        """`work` returns False if another transaction has locked its timer."""
        give_up_at = time.monotonic() + 2 * ANSWER_WITHIN_SECONDS
        while not await self._committer.commit(work):
            if time.monotonic() > give_up_at:
                raise Unavailable("another transaction has locked the timer")
            await asyncio.sleep(LOCKED_FOR_SECONDS)

    async def _apply(self, tx: TimerTransaction, batch: Selection, paced: bool = True) -> _Outcome:
        session, outcome = tx.session, _Outcome([], [], defaultdict(list))
        timer_ids = await session.runs.timer_ids(batch.ids)
        rows, now = await session.timers.lock(timer_ids.values(), skip_held=True), self._clock.now()
        for run_id, timer_id in timer_ids.items():
            if timer_id not in rows:
                outcome.waiting[timer_id].append(run_id)
        busy = [name for name, row in rows.items() if row.timer.work.busy]
        open_counts = Counter({k: len(v) for k, v in (await session.runs.open_runs(busy)).items()})
        unblocked, hurried = {}, set()
        for run in await session.runs.lock([i for i, name in timer_ids.items() if name in rows]):
            row, was = rows[run.timer_id], run.state
            if (refusal := _refusal(batch, run, row.timer)) is not None:
                outcome.refusals.append(refusal)
                continue
            if batch.verb == "dismiss":
                _dismiss(run, row.timer, now)
            elif was in IN_LINE:
                run.at = min(run.at, now)
                hurried.add(run.job.route)
            elif not paced or open_counts[run.timer_id] < MOST_OPEN_RUNS:
                open_counts[run.timer_id] += 1
                self._revive(run, row, now)
            else:
                outcome.waiting[run.timer_id].append(run.id)
                continue
            if run.state is RunState.QUEUED or (was in OPEN and run.state not in OPEN):
                unblocked[run.timer_id] = row
            outcome.changed.append(run)
        if batch.verb == "retry":
            await follow(tx, outcome.changed, rows, self._catalog, now)
        await tx.save_runs(outcome.changed)
        await _lift_holds(session, hurried, now)
        await start_next_or_end(
            tx, unblocked.values(), await session.runs.open_runs(unblocked), now
        )
        failing = await session.runs.with_failures(rows)
        for timer_id, row in rows.items():
            row.timer.work.has_failed_runs = timer_id in failing
        await tx.save(rows.values())
        return outcome

    def _revive(self, run: Run, row: Row, now: int) -> None:
        """Give a failed run its attempts again."""
        timer = row.timer
        action = self._catalog.read_stored(timer.action)
        may_overlap = isinstance(action, Work) and action.overlap == "allow"
        run.state = RunState.QUEUED if timer.work.busy and not may_overlap else RunState.WAITING
        run.at = run.dated = now
        run.job.forgiven = run.attempts
        progress.revive(timer)
        timer.work.busy, timer.progress.error, row.ending = True, "", None


def _refusal(batch: Selection, run: Run, timer: Timer) -> str | None:
    """None if the run can be changed. It is empty if the run is already as the person wants it."""
    if batch.verb == "dismiss" and run.state in (RunState.STOPPING, RunState.DISMISSED):
        return ""
    if run.state not in ({RunState.FAILED} if batch.only_failed else _TAKES[batch.verb]):
        if run.state is RunState.SUCCEEDED:
            return "this run has succeeded"
        return f"this run is {run.state.shown}; it should have failed, or be waiting"
    if batch.verb == "retry" and _is_cancelled(run, timer):
        return "its timer has been cancelled"
    return None


def _is_cancelled(run: Run, timer: Timer) -> bool:
    return run.is_disowned(timer) or timer.ending == "cancelled"


async def _not_cancelled(found: list[Found], session: Session) -> list[int]:
    """The ids of those whose timers have not been cancelled since they fired."""
    timers: dict[str, Timer] = {}
    while missing := {each.timer_id for each in found} - timers.keys():
        timers |= {name: row.timer for name, row in (await session.timers.read(missing)).items()}
    # Most timers have never been cancelled, and then their runs need not be read.
    doubtful = {
        name
        for name, timer in timers.items()
        if timer.work.generation or timer.work.called_off_before or not timer.definition
    }
    runs = await session.runs.read([each.place.id for each in found if each.timer_id in doubtful])
    cancelled = {run.id for run in runs if _is_cancelled(run, timers[run.timer_id])}
    return [each.place.id for each in found if each.place.id not in cancelled]


def _dismiss(run: Run, timer: Timer, now: int) -> None:
    if run.state is RunState.RUNNING:
        run.state, run.job.dismissed = RunState.STOPPING, True
        return
    if run.state in OPEN:
        run.report_dismissal(timer)
    run.finish(RunState.DISMISSED, now)


async def _lift_holds(session: Session, routes: set[Route], now: int) -> None:
    limiters = await session.limiters.lock({route.limit_key for route in routes})
    lifted = {key: limiter for key, limiter in limiters.items() if limiter.held_until > now}
    if lifted:
        await session.lines.wake_keys(lifted, max(x.held_until for x in lifted.values()), now)
    for limiter in lifted.values():
        limiter.held_until = now
    await session.limiters.save(lifted)


def _backfills(timer: Timer, asked_by: int) -> list[PendingTrigger]:
    """Those that still have times to fire."""
    return [t for t in timer.waiting_triggers() if t.span and t.stamp.received <= asked_by]


def _is_backfilled(run: Run, asked_by: int) -> bool:
    fire = run.job.fire
    return fire.backfill and int(fire.trigger.partition(b".")[0]) // NS_PER_MS <= asked_by
