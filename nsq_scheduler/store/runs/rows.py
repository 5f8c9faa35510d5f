"""Reads and writes runs.

Lock a timer before its runs. Only a lease, which waits for no lock, takes runs alone.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import Update, select, update

from ...model.fire import Fire
from ...model.runs.run import IN_LINE, LEASED, OPEN, OVER, Attempt, Job, Route, Run, RunState
from ...model.timers.timer import Timer
from ..statements import Cells, Query, Statement, slot, slots, through
from ..tables import Tables
from ..transaction import Transaction
from .keys import limiter_of, line_of
from .lines import Lines, Wakeup

_encode = msgspec.msgpack.Encoder().encode
_decode_job = msgspec.msgpack.Decoder(Job).decode
_STATES = list(RunState)
_CHANGING = (
    *("state", "line", "limiter", "at", "dated", "attempts", "size"),
    *("node", "target", "path", "error", "job"),
)
_COLUMNS = ("timer_id", "backfill", *_CHANGING, "payload")

#: A run's id and the number of its attempt.
Lease = tuple[int, int]


class OpenRun(NamedTuple):
    id: int
    state: RunState
    #: As in `Run`.
    queue: tuple[str, bool]
    attempts: int


class Runs:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def add(self, runs: Sequence[Run]) -> int | None:
        """Returns when the first may start."""
        rows = [(*_cells(run), b"" if run.state in OVER else run.payload) for run in runs]
        await self._tx.insert(self._tx.tables.runs, rows, columns=_COLUMNS)
        return await self._wake_lines(runs)

    async def save(self, runs: Collection[Run]) -> int | None:
        """Write locked runs, all but their payloads. Returns when the first may start."""
        table, columns = self._tx.tables.runs, ("id", *_COLUMNS)
        for over, changing in ((False, _CHANGING), (True, (*_CHANGING, "payload"))):
            rows = [(run.id, *_cells(run), b"") for run in runs if (run.state in OVER) == over]
            await self._tx.insert(table, rows, columns=columns, update=changing)
        return await self._wake_lines(runs)

    async def set_payload(self, ids: Collection[int], payload: bytes) -> None:
        await self._tx.post(_set_payload, ids=ids, payload=payload)

    async def load_payloads(self, runs: Iterable[Run]) -> None:
        if by_id := {run.id: run for run in runs if run.size}:
            for run_id, payload in await self._tx.rows(_payloads, ids=by_id):
                by_id[run_id].payload = payload

    async def read(self, ids: Collection[int]) -> list[Run]:
        """Like the other reads, in order of id."""
        return await self._fetch(_by_id, ids)

    async def timer_ids(self, ids: Collection[int]) -> dict[int, str]:
        found = await self._tx.rows(_timer_ids, ids=ids) if ids else ()
        return {run_id: key.decode() for run_id, key in sorted(found)}

    async def lock(self, ids: Collection[int]) -> list[Run]:
        return await self._fetch(_lock, ids)

    async def take(self, ids: Collection[int]) -> list[Run]:
        """Lock those that are still in line and not locked, and read their payloads too."""
        return [run for run in await self._fetch(_take, ids) if run.state in IN_LINE]

    async def renew(self, leases: Collection[Lease], until: int) -> set[Lease]:
        """Extend leases. Returns those still in force. One whose row is locked is not extended."""
        ids = sorted(run_id for run_id, _ in leases)
        found = await self._tx.rows(_lock_leases, ids=ids)
        ours = {(run_id, attempts) for run_id, attempts, state in found if state in LEASED}
        ours.intersection_update(leases)
        if ours:
            await self._tx.post(_extend, ids=[run_id for run_id, _ in ours], until=until)
        if len(found) < len(ids):
            found = await self._tx.rows(_leases, ids=ids)
        return {(i, attempts) for i, attempts, state in found if state in LEASED} & set(leases)

    async def expired(self, now: int, limit: int) -> list[Run]:
        """Runs whose node has stopped renewing its lease."""
        return [_run(*row) for row in await self._tx.rows(_expired, now=now, limit=limit)]

    async def stopping(self) -> set[Lease]:
        return {(run_id, attempts) for run_id, attempts in await self._tx.rows(_stopping)}

    async def open_runs(self, timer_ids: Collection[str]) -> defaultdict[str, list[OpenRun]]:
        """The unfinished runs of these timers, oldest first."""
        by_timer = defaultdict(list)
        if timer_ids:
            found = await self._tx.rows(_open, keys=[name.encode() for name in timer_ids])
            for run_id, key, state, node, backfill, attempts in sorted(found):
                queue = node.decode(), bool(backfill)
                by_timer[key.decode()].append(OpenRun(run_id, _STATES[state], queue, attempts))
        return by_timer

    async def cancel_waiting(self, timers: Sequence[Timer]) -> None:
        """Call off the runs of these timers that are not under way."""
        if timers:
            at = max(timer.ended_at or timer.updated_at for timer in timers)
            await self._tx.post(_cancel, keys=[timer.id.encode() for timer in timers], now=at)

    async def trim(self, timer_id: str, keep: int) -> None:
        """Delete a timer's runs that are over, but for the newest `keep`, a bounded number."""
        found = await self._tx.rows(_over, key=timer_id.encode(), limit=3 * keep)
        await self._tx.delete(self._tx.tables.runs, sorted(map(tuple, found))[:-keep])

    async def with_failures(self, timer_ids: Collection[str]) -> set[str]:
        """Those of these timers that have a failed run."""
        keys = [name.encode() for name in timer_ids]
        found = await self._tx.rows(_failing, keys=keys) if keys else ()
        return {key.decode() for (key,) in found}

    async def purge(self, before: int, limit: int) -> int:
        found = await self._tx.find_and_lock(_old, "dated", limit, before=before)
        await self._tx.delete(self._tx.tables.runs, found)
        return len(found)

    async def _fetch(self, statement: Statement, ids: Collection[int]) -> list[Run]:
        found = await self._tx.rows(statement, ids=sorted(ids)) if ids else ()
        return [_run(*row) for row in found]

    async def _wake_lines(self, runs: Iterable[Run]) -> int | None:
        first: dict[Route, Run] = {}
        for run in runs:
            if run.state in IN_LINE and run.at <= first.get(run.job.route, run).at:
                first[run.job.route] = run
        wakeups = {route: Wakeup(run.at) for route, run in first.items()}
        # Due lines that share a target or a key are queued from the start. Left to the leases, a
        # burst of them would keep other lines waiting until the last had been looked at.
        due = [r for r, run in first.items() if run.state is RunState.WAITING and not r.is_queue]
        sharing = Counter(queue for r in due for queue in (r.target_queue, r.key_queue))
        for route in due:
            queue = max(route.target_queue, route.key_queue, key=sharing.__getitem__)
            if sharing[queue] > 1:
                wakeups[route] = Wakeup(first[route].at, queue)
        await Lines(self._tx).wake(wakeups)
        return min((run.at for run in first.values()), default=None)


def _cells(run: Run) -> Cells:
    job, state, route, line = run.job, run.state, run.job.route, 0
    limiter = limiter_of(route.limit_key)
    if state in IN_LINE:
        line = line_of(route)
    elif state in LEASED:
        line = limiter
    elif state in OVER:
        job.action = ""
    numbers = (
        int(job.fire.backfill),
        state,
        line,
        limiter,
        run.at,
        run.dated,
        run.attempts,
        run.size,
    )
    texts = route.node.encode(), route.target.encode(), job.path.encode(), run.error.encode()
    return job.fire.timer_id.encode(), *numbers, *texts, _encode(job)


def _run(
    run_id: int,
    key: bytes,
    state: int,
    at: int,
    dated: int,
    attempts: int,
    size: int,
    record: bytes,
    payload: bytes = b"",
) -> Run:
    try:
        job = _decode_job(record)
    except ValueError:
        # With no action it fails at its first attempt, and so gets out of the way.
        fire = Fire(key.decode(), at, at, at, 0, False, b"")
        job = Job(fire, "{}", Route(""), history=[Attempt("", at)])
    return Run(job, _STATES[state], at, dated, attempts, size, run_id, payload)


def _whole(t: Tables) -> Query:
    c = t.runs.c
    return select(c.id, c.timer_id, c.state, c.at, c.dated, c.attempts, c.size, c.job)


def _with_ids(query: Query, t: Tables) -> Query:
    return through(query, t.runs).where(t.runs.c.id.in_(slots("ids")))


def _by_id(t: Tables) -> Query:
    return _with_ids(_whole(t), t).order_by(t.runs.c.id)


def _lock(t: Tables) -> Query:
    return _by_id(t).with_for_update()


def _take(t: Tables) -> Query:
    return _by_id(t).add_columns(t.runs.c.payload).with_for_update(skip_locked=True)


def _timer_ids(t: Tables) -> Query:
    return _with_ids(select(t.runs.c.id, t.runs.c.timer_id), t)


def _payloads(t: Tables) -> Query:
    return _with_ids(select(t.runs.c.id, t.runs.c.payload), t)


def _leases(t: Tables) -> Query:
    c = t.runs.c
    return _with_ids(select(c.id, c.attempts, c.state), t)


def _lock_leases(t: Tables) -> Query:
    return _leases(t).with_for_update(skip_locked=True)


def _update_by_id(t: Tables) -> Update:
    return through(update(t.runs), t.runs).where(t.runs.c.id.in_(slots("ids")))


def _set_payload(t: Tables) -> Update:
    return _update_by_id(t).values(payload=slot("payload"))


def _extend(t: Tables) -> Update:
    return _update_by_id(t).values(at=slot("until"))


def _expired(t: Tables) -> Query:
    c = t.runs.c
    leased = through(_whole(t), t.runs, "dated").where(c.state.in_(sorted(LEASED)))
    return leased.where(c.at < slot("now")).limit(slot("limit"))


def _stopping(t: Tables) -> Query:
    c = t.runs.c
    return through(select(c.id, c.attempts), t.runs, "dated").where(c.state == RunState.STOPPING)


def _open(t: Tables) -> Query:
    c = t.runs.c
    query = select(c.id, c.timer_id, c.state, c.node, c.backfill, c.attempts)
    query = through(query, t.runs, "of_timer")
    return query.where(c.timer_id.in_(slots("keys")), c.state.in_(sorted(OPEN)))


def _failing(t: Tables) -> Query:
    """It reads one run of each timer, however many have failed."""
    c, key = t.runs.c, t.timers.c.id
    failed = through(select(c.id), t.runs, "of_timer").where(c.state == RunState.FAILED)
    first = failed.where(c.timer_id == key).limit(1).scalar_subquery()
    return through(select(key), t.timers, "id").where(key.in_(slots("keys")), first.is_not(None))


def _over(t: Tables) -> Query:
    c = t.runs.c
    query = through(select(c.id), t.runs, "of_timer").limit(slot("limit"))
    return query.where(c.timer_id == slot("key"), c.state.in_(sorted(OVER)))


def _cancel(t: Tables) -> Update:
    c, now = t.runs.c, slot("now")
    return (
        through(update(t.runs), t.runs, "of_timer")
        .where(c.timer_id.in_(slots("keys")), c.state.in_(sorted(OPEN - LEASED)))
        .values(state=RunState.CANCELLED, line=0, at=now, dated=now, payload=b"")
    )


def _old(t: Tables) -> Query:
    c = t.runs.c
    return select(c.id).where(c.state.in_(sorted(OVER)), c.dated < slot("before"))
