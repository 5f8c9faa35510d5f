"""Retries and dismisses runs for a person: one, or all that a filter matches."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from ...errors import Invalid, Unavailable
from ...model.action import Work
from ...model.catalog import Catalog
from ...model.runs.filter import LAST, Place, RunFilter, RunOrder, Span, Verb
from ...model.runs.run import Run, RunState
from ...model.timers import progress
from ...queries.runs import WINDOW_RUNS, Search
from ...store.timers import Row
from ..clock import Clock
from ..committer import Committer, TimerTransaction
from ..following import action_of, follow
from ..loop import AT_ONCE, Alarm, Loop
from .results import settle

#: Small, so that a timer which falls due meanwhile does not wait long for the connection.
BATCH_RUNS = 100
#: How long a request works on its own order. The rest is stored, and done in the background.
ANSWER_WITHIN_SECONDS = 0.5
#: The pause before another try at a timer that someone else has locked.
LOCKED_FOR_MS = 20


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

    async def one(self, verb: Verb, run_id: int) -> Run | None:
        """None if there is no such run. Raises Invalid."""

        async def work(tx: TimerTransaction) -> tuple[Run | None, bool]:
            for run in await tx.session.runs.read([run_id]):
                outcomes = await self._apply(tx, verb, {run_id: run.timer_id})
                if isinstance(outcome := outcomes.get(run_id), Invalid):
                    raise outcome
                return outcome, outcome is None
            return None, False

        answer_by = time.monotonic() + 2 * ANSWER_WITHIN_SECONDS
        while time.monotonic() < answer_by:
            run, locked = await self._committer.commit(work)
            if not locked:
                return run
            await asyncio.sleep(LOCKED_FOR_MS / 1000)
        raise Unavailable("another transaction has locked the run's timer")

    async def many(self, verb: Verb, wanted: RunFilter, span: Span) -> int:
        """Returns how many runs it has dealt with, or will."""
        # A run that fails from now on is no part of it.
        span = Span(span.low, min(span.high, Place(self._clock.now(), LAST)))
        order, count = RunOrder(verb, wanted, span), 0
        answer_by = time.monotonic() + ANSWER_WITHIN_SECONDS
        while not order.is_done and time.monotonic() < answer_by:
            order, done = await self._committer.commit(partial(self._advance, order=order))
            count += done
        if order.is_done:
            return count
        count += len(order.in_hand) + await self._search.count(wanted, order.rest)
        await self._committer.commit(lambda tx: tx.session.run_orders.add(order))
        self.alarm.set()
        return count

    async def step(self, wanted_at: int) -> int | None:
        return await self._committer.commit(self._carry_on)

    async def _carry_on(self, tx: TimerTransaction) -> int | None:
        """Work on a stored order, or else dismiss what has been failed for KEEP_FAILED."""
        now = self._clock.now()
        if stored := await tx.session.run_orders.take():
            order, done = await self._advance(tx, stored[1])
            await tx.session.run_orders.save(stored[0], order)
            return now + LOCKED_FOR_MS if order.in_hand and not done else AT_ONCE
        old = Span(high=Place(now - self._keep_failed_ms, LAST))
        _, done = await self._advance(tx, RunOrder("dismiss", RunFilter((RunState.FAILED,)), old))
        return AT_ONCE if done else None

    async def _advance(self, tx: TimerTransaction, order: RunOrder) -> tuple[RunOrder, int]:
        """Deal with a batch, oldest first. Returns what is left, and how many runs it changed."""
        in_hand, rest = dict(order.in_hand), order.rest
        if rest and (most := BATCH_RUNS - len(in_hand)):
            search = tx.session.run_search
            found, rest = await search.find(order.filter, rest, most, WINDOW_RUNS, False)
            in_hand |= {each.place.id: each.timer_id for each in found}
        outcomes = await self._apply(tx, order.verb, in_hand) if in_hand else {}
        left = [pair for pair in in_hand.items() if pair[0] not in outcomes]
        done = sum(isinstance(outcome, Run) for outcome in outcomes.values())
        return replace(order, rest=rest, in_hand=left), done

    async def _apply(
        self, tx: TimerTransaction, verb: Verb, timer_ids: Mapping[int, str]
    ) -> dict[int, Run | Invalid]:
        """By run id. It leaves out the runs whose timers did not fit, or are locked."""
        rows, now = (
            await tx.session.timers.lock(timer_ids.values(), skip_held=True),
            self._clock.now(),
        )
        ids = [run_id for run_id, timer_id in timer_ids.items() if timer_id in rows]
        outcomes: dict[int, Run | Invalid] = dict.fromkeys(ids, Invalid("id", "it has been purged"))
        changed, unsettled, hurried = [], {}, set()
        for run in await tx.session.runs.lock(ids):
            row, was = rows[run.timer_id], run.state
            if refusal := _refusal(verb, run, row):
                outcomes[run.id] = Invalid("id", refusal)
                continue
            if verb == "dismiss":
                run.finish(RunState.DISMISSED, now)
            elif was is RunState.RETRYING:
                run.at = min(run.at, now)
                hurried.add(run.job.route.limit_key)
            else:
                self._revive(run, row, now)
            if run.state is RunState.QUEUED or (was is RunState.RETRYING and verb == "dismiss"):
                unsettled[run.timer_id] = row
            outcomes[run.id] = run
            changed.append(run)
        if verb == "retry":
            await follow(tx, changed, rows, self._catalog, now)
        await tx.save_runs(changed)
        await self._lift_holds(tx, hurried, now)
        await settle(tx, unsettled.values(), await tx.session.runs.open_runs(unsettled), now)
        failing = await tx.session.runs.with_failures(rows)
        for timer_id, row in rows.items():
            row.timer.work.has_failed_runs = timer_id in failing
        await tx.save(rows.values())
        return outcomes

    def _revive(self, run: Run, row: Row, now: int) -> None:
        """Give a failed run its attempts again."""
        timer = row.timer
        action = action_of(timer, self._catalog)
        may_overlap = isinstance(action, Work) and action.overlap == "allow"
        run.state = RunState.QUEUED if timer.work.busy and not may_overlap else RunState.WAITING
        run.at = run.dated = now
        run.job.forgiven = run.attempts
        progress.revive(timer)
        timer.work.busy, timer.progress.error, row.ending = True, "", None

    async def _lift_holds(self, tx: TimerTransaction, keys: set[str], now: int) -> None:
        gates = await tx.session.gates.lock(keys)
        for gate in gates.values():
            gate.held_until = min(gate.held_until, now)
        await tx.session.gates.save(gates)


def _refusal(verb: Verb, run: Run, row: Row) -> str:
    if run.state not in (RunState.FAILED, RunState.RETRYING):
        return f"this run is {run.state.shown}; it should have failed, or be waiting for a retry"
    if verb == "retry" and (run.is_disowned(row.timer) or row.timer.ending == "cancelled"):
        return "its timer has been cancelled"
    return ""
