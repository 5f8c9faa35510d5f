"""Takes requests from every door and commits them in batches.

A batch is whatever has arrived while the last one was written, so nothing waits when idle.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from itertools import count

from ...bugs import report_bug
from ...errors import Contended, Invalid, Unavailable
from ...model.commands.parser import Parser
from ...model.commands.request import Request
from ...model.ordering.instruction import Author
from ...model.ordering.stamp import NS_PER_MS
from ...model.timers.recovery import FAR_AHEAD_MS
from ..clock import Clock
from ..committer import Committer, TimerTransaction
from ..health import Liveness
from ..loop import TimeSlice
from .applying import Applier
from .dry_run import rehearse
from .parking import Parking
from .replies import Replies
from .settling import Settler

#: Two batches keep Python and the database both busy. More would only overtake each other.
MAX_WORKERS = 2
#: The most text in one batch of commands.
BATCH_BYTES = 4 * 1024 * 1024
#: The most stored payload that the answer to one array shows. Each command has an equal share.
ANSWER_BYTES = 32 * 1024 * 1024
#: A request that is still in the way this long after it came is parked. Every timer waits for it.
PATIENCE_MS = 300
#: The same for a caller that waits for the answer, counted from the last progress.
DIRECT_PATIENCE_SECONDS = 1.0
RETRY_EVERY_SECONDS = 0.01
_HTTP = Author("http")


class _Submission:
    """Requests that were handed in together."""

    def __init__(self, requests: list[Request], sent_at: int, now: int) -> None:
        self.requests = requests
        self.size = sum([len(request.text) for request in requests])
        self.sent_at, self.handed_in_at = sent_at, now
        self.committed: asyncio.Future[None] = asyncio.get_running_loop().create_future()


def _submissions(
    requests: list[Request], most: int, sent_at: int, now: int
) -> Iterator[_Submission]:
    """In order, and each within a batch's limits."""
    for start in range(0, len(requests), most):
        whole = _Submission(requests[start : start + most], sent_at, now)
        if whole.size <= BATCH_BYTES or len(whole.requests) == 1:
            yield whole
        else:
            yield from _submissions(whole.requests, (len(whole.requests) + 1) // 2, sent_at, now)


class Intake:
    def __init__(
        self,
        committer: Committer,
        applier: Applier,
        parser: Parser,
        clock: Clock,
        settler: Settler,
        parking: Parking,
        answers: Replies,
        batch_size: int,
        connections: int,
    ) -> None:
        self._committer = committer
        self._applier = applier
        self._clock = clock
        self._settler = settler
        self._parking = parking
        self._answers = answers
        self.parse = parser.parse
        self.batch_size = batch_size
        self.workers = min(connections, MAX_WORKERS)
        #: When a request last came in, on the monotonic clock.
        self.active_at = 0.0
        self._waiting: deque[_Submission] = deque()
        self._in_hand: set[_Submission] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._writing: dict[asyncio.Event, set[str]] = {}
        self._serial = count()
        self.liveness = Liveness("Intake")
        self.liveness.moved_at = None

    def caught_up_to(self, now: int) -> int:
        """Of all that was handed in, what was sent before this time is committed."""
        return min([now, *(submission.sent_at for submission in self._in_hand)])

    async def apply_now(
        self, body: bytes, wants_timer: bool = True, dry_run: bool = False, sender: Author = _HTTP
    ) -> list[Request]:
        """Apply a command or an array from a caller that waits: it outranks what is stored."""
        if self._clock.latest_ns() // NS_PER_MS - self._clock.now() > FAR_AHEAD_MS:
            # The later of the two would be the stamp, and could put a timer to sleep.
            raise Unavailable("the clocks disagree, and no nsqd can say which of them is right")
        source = b"%x" % next(self._serial)
        requests, time_slice = [], TimeSlice()
        for request in self.parse(body, self._clock.latest_ns(), source):
            request.direct, request.wants_timer, request.sender = True, wants_timer, sender
            if request.command.reply_to and not request.error:
                request.error = Invalid("reply_to", "is for the bus; over HTTP, read the answer")
            requests.append(request)
            if time_slice.is_over():
                await time_slice.pass_on()
        for request in requests:
            request.max_shown_bytes = len(request.text) + ANSWER_BYTES // len(requests)
        if dry_run:
            await rehearse(self._committer, self._applier, requests)
        else:
            await self.apply(requests)
        if parked := next((request for request in requests if request.parked), None):
            raise Contended(
                f"{parked.id or parked.tag!r} cannot be changed just now; the command is stored, "
                "and the timer does not fire until it has been applied"
            )
        return requests

    async def apply(self, requests: list[Request], sent_at: int | None = None) -> None:
        """Commit or park the requests, in order, and answer them. Raises Unavailable.

        Timers due after `sent_at`, by default the present, wait for them.
        """
        self.active_at, now = time.monotonic(), self._clock.now()
        valid = [request for request in requests if request.error is None]
        submissions = list(_submissions(valid, self.batch_size, sent_at or now, now))
        if submissions:
            self._waiting += submissions
            self._in_hand.update(submissions)
            if len(self._tasks) < self.workers:
                self._tasks.add(asyncio.create_task(self._work()))
            await asyncio.gather(*(submission.committed for submission in submissions))
        await self._answers.give(requests)

    async def apply_within(self, tx: TimerTransaction, requests: list[Request]) -> None:
        """Apply requests by id as part of the caller's own transaction."""
        await self._applier.all_by_id(tx, requests)

    async def stop(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def _work(self) -> None:
        while self._waiting:
            # The batch is chosen only then, to take in all that came while others had their turns.
            async with self._committer.turn():
                if self._waiting:
                    await self._write(self._next_batch())
        self._tasks.discard(asyncio.current_task())
        if not self._tasks:
            self.liveness.moved_at = None

    def _next_batch(self) -> list[_Submission]:
        waiting = self._waiting
        batch = [waiting.popleft()]
        requests, size = len(batch[0].requests), batch[0].size
        while (
            waiting
            and (requests := requests + len(waiting[0].requests)) <= self.batch_size
            and (size := size + waiting[0].size) <= BATCH_BYTES
        ):
            batch.append(waiting.popleft())
        if waiting and len(self._tasks) < self.workers:
            self._tasks.add(asyncio.create_task(self._work()))
        return batch

    async def _write(self, batch: list[_Submission]) -> None:
        self.liveness.moved()
        requests, failure = [request for each in batch for request in each.requests], None
        try:
            await self._commit_in_order(requests, batch[0].handed_in_at)
        except Unavailable as error:
            failure = error
        except Exception as error:
            failure = Unavailable(str(report_bug(error, "Intake")))
            await asyncio.sleep(1)  # The bus redelivers at once.
        self._in_hand.difference_update(batch)
        for submission in batch:
            if submission.committed.cancelled():
                continue
            if failure:
                submission.committed.set_exception(failure)
            else:
                submission.committed.set_result(None)

    async def _commit_in_order(self, requests: list[Request], handed_in_at: int) -> None:
        """Wait for a batch that has some of the same timers, so that replies are in order."""
        ids = {request.id for request in requests}
        ahead = [done for done, theirs in self._writing.items() if not ids.isdisjoint(theirs)]
        finished = asyncio.Event()
        self._writing[finished] = ids
        try:
            for done in ahead:
                await done.wait()
            await self._commit(requests, handed_in_at)
        finally:
            del self._writing[finished]
            finished.set()

    async def _commit(self, requests: list[Request], handed_in_at: int) -> None:
        left = await self._settler.settle(requests)
        moved_at = time.monotonic()
        while left:
            if time.monotonic() - moved_at > DIRECT_PATIENCE_SECONDS:
                return await self._parking.park(left)
            if self._clock.now() - handed_in_at > PATIENCE_MS:
                await self._parking.park([request for request in left if not request.direct])
                left = [request for request in left if request.direct]
            await asyncio.sleep(RETRY_EVERY_SECONDS)
            requests, left = left, await self._settler.settle(left, wait=False)
            if len(left) < len(requests):
                moved_at = time.monotonic()
                self.liveness.moved()
