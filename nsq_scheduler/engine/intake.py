"""Takes requests from every door and commits them in batches.

A batch is whatever has arrived while the last one was written, so nothing waits when idle.
"""

import asyncio
import time
from collections import Counter, deque
from itertools import count

import structlog

from ..errors import Invalid, Unavailable
from ..model.commands import COMMANDS
from ..model.request import Request
from ..model.stamp import NS_PER_MS
from .applying import apply_by_id, apply_by_tag
from .change import Change, make_change
from .context import Context
from .dry_run import rehearse
from .loop import Turn
from .presence import BEHIND, Presence

log = structlog.get_logger()

#: Two batches keep Python and the database both busy. More would only overtake each other.
MAX_WORKERS = 2
#: A batch that must be tried again shrinks, down to this many requests.
SMALL_BATCH = 50
#: Rejections that get a line each, of those handed in together.
MAX_LOGGED = 200


class _Parcel:
    """Requests that were handed in together."""

    def __init__(self, requests: list[Request]) -> None:
        self.requests = requests
        self.oldest = min([request.stamp.received_ns for request in requests]) // NS_PER_MS
        self.committed: asyncio.Future[None] = asyncio.get_running_loop().create_future()


class Intake:
    def __init__(self, context: Context, presence: Presence) -> None:
        self._context = context
        self._presence = presence
        self.batch_size = context.settings.scheduler_batch_size
        self.workers = min(context.database.backend.max_connections, MAX_WORKERS)
        #: When a request last came in, on the monotonic clock.
        self.active_at = 0.0
        self._waiting: deque[_Parcel] = deque()
        self._in_hand: set[_Parcel] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._writing: dict[asyncio.Event, set[str]] = {}
        self._serial = count()

    def oldest_in_hand(self) -> int | None:
        return min([parcel.oldest for parcel in self._in_hand], default=None)

    async def apply_now(
        self, body: bytes, wants_timer: bool = True, dry_run: bool = False
    ) -> list[Request]:
        """Apply a command or an array from a caller that waits: it outranks what is stored."""
        context = self._context
        source = b"%x" % next(self._serial)
        requests, turn = [], Turn()
        for request in context.parser.parse(body, context.clock.latest_ns(), source):
            request.direct, request.wants_timer = True, wants_timer
            if request.command.reply_to and not request.error:
                request.error = Invalid("reply_to", "is for the bus; over HTTP, read the answer")
            requests.append(request)
            if turn.is_over():
                await turn.pass_on()
        if dry_run:
            await rehearse(context, self._presence, requests)
        else:
            await self.apply(requests)
        return requests

    async def apply(self, requests: list[Request]) -> None:
        """Commit the requests, in order, and set their outcomes. Raises Unavailable."""
        self.active_at = time.monotonic()
        valid = [request for request in requests if request.error is None]
        size = self.batch_size
        parcels = [_Parcel(valid[at : at + size]) for at in range(0, len(valid), size)]
        if parcels:
            self._waiting += parcels
            self._in_hand.update(parcels)
            self._context.heartbeat_due.set(parcels[0].oldest + BEHIND)
            if len(self._tasks) < self.workers:
                self._tasks.add(asyncio.create_task(self._work()))
            await asyncio.gather(*(parcel.committed for parcel in parcels))
        self._count(requests)

    async def stop(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def _work(self) -> None:
        while self._waiting:
            parcels = [self._waiting.popleft()]
            requests = list(parcels[0].requests)
            while (
                self._waiting and len(requests) + len(self._waiting[0].requests) <= self.batch_size
            ):
                parcels.append(self._waiting.popleft())
                requests += parcels[-1].requests
            if self._waiting and len(self._tasks) < self.workers:
                self._tasks.add(asyncio.create_task(self._work()))
            failure = None
            try:
                await self._commit_in_turn(requests)
            except Unavailable as error:
                failure = error
            except Exception:
                log.exception("unexpected error", job="Intake")
                failure = Unavailable("an internal error; see the daemon's log")
                await asyncio.sleep(1)  # The bus redelivers at once.
            self._in_hand.difference_update(parcels)
            for parcel in parcels:
                if parcel.committed.cancelled():
                    continue
                if failure:
                    parcel.committed.set_exception(failure)
                else:
                    parcel.committed.set_result(None)
        self._tasks.discard(asyncio.current_task())

    async def _commit_in_turn(self, requests: list[Request]) -> None:
        """Wait for a batch that has some of the same timers, so that replies are in order."""
        ids = {request.id for request in requests}
        ahead = [done for done, theirs in self._writing.items() if not ids.isdisjoint(theirs)]
        finished = asyncio.Event()
        self._writing[finished] = ids
        try:
            for done in ahead:
                await done.wait()
            await self._commit(requests, has_tag_commands="" in ids)
        finally:
            del self._writing[finished]
            finished.set()

    async def _commit(self, requests: list[Request], has_tag_commands: bool) -> None:
        context = self._context
        if has_tag_commands:
            # In a transaction of their own, which holds no timer while it waits for the gate.
            by_tag = [request for request in requests if not request.id]
            await make_change(context, lambda change: apply_by_tag(change, by_tag))
            requests = [request for request in requests if request.id]
        most, retrying = len(requests), False

        async def attempt(change: Change) -> list[Request]:
            # Nothing locks a new id, so a large batch could lose to other nodes time and again.
            nonlocal most, retrying
            if retrying:
                most = max(most // 4, SMALL_BATCH)
            retrying = True
            return await apply_by_id(change, self._presence, requests[:most]) + requests[most:]

        while requests:
            retrying = False
            requests = await make_change(context, attempt)

    def _count(self, requests: list[Request]) -> None:
        outcomes = Counter([(request.command.type, request.status) for request in requests])
        for (kind, status), number in outcomes.items():
            self._context.metrics.commands[kind if kind in COMMANDS else "unknown", status] += (
                number
            )
            log.debug("commands handled", type=kind, status=status, count=number)
        if any(status == "rejected" for _, status in outcomes):
            faults = [(request.command.id, request.error) for request in requests if request.error]
            for name, error in faults[:MAX_LOGGED]:
                log.warning("command rejected", id=name, field=error.field, cause=error.message)
            if len(faults) > MAX_LOGGED:
                log.warning("more commands rejected", count=len(faults) - MAX_LOGGED)
