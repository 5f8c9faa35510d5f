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
from ...model.instruction import Author
from ...model.parser import Parser
from ...model.recovery import FAR_AHEAD_MS
from ...model.request import Request
from ...model.stamp import NS_PER_MS
from ..clock import Clock
from ..committer import Committer, TimerTransaction
from ..health import Pulse
from ..loop import TimeSlice
from .answers import Answers
from .applying import Applier
from .dry_run import rehearse
from .parking import Parking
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

    def __init__(self, requests: list[Request], now: int) -> None:
        self.requests = requests
        self.size = sum([len(request.text) for request in requests])
        self.handed_in_at = now
        self.committed: asyncio.Future[None] = asyncio.get_running_loop().create_future()


def _submissions(requests: list[Request], most: int, now: int) -> Iterator[_Submission]:
    """In order, and each within a batch's limits."""
    for start in range(0, len(requests), most):
        whole = _Submission(requests[start : start + most], now)
        if whole.size <= BATCH_BYTES or len(whole.requests) == 1:
            yield whole
        else:
            yield from _submissions(whole.requests, (len(whole.requests) + 1) // 2, now)


class Intake:
    def __init__(
        self,
        committer: Committer,
        applier: Applier,
        parser: Parser,
        clock: Clock,
        settler: Settler,
        parking: Parking,
        answers: Answers,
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
        self.pulse = Pulse("Intake")
        self.pulse.moved_at = None

    def caught_up_to(self, now: int) -> int:
        """All that was handed in before this time is committed."""
        return min([now, *(submission.handed_in_at for submission in self._in_hand)])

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

    async def apply(self, requests: list[Request]) -> None:
        """Commit or park the requests, in order, and answer them. Raises Unavailable."""
        self.active_at = time.monotonic()
        valid = [request for request in requests if request.error is None]
        submissions = list(_submissions(valid, self.batch_size, self._clock.now()))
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
            self.pulse.moved()
            submissions = [self._waiting.popleft()]
            requests, size = list(submissions[0].requests), submissions[0].size
            while (
                self._waiting
                and len(requests) + len(self._waiting[0].requests) <= self.batch_size
                and (size := size + self._waiting[0].size) <= BATCH_BYTES
            ):
                submissions.append(self._waiting.popleft())
                requests += submissions[-1].requests
            if self._waiting and len(self._tasks) < self.workers:
                self._tasks.add(asyncio.create_task(self._work()))
            failure = None
            try:
                await self._commit_in_turn(requests, submissions[0].handed_in_at)
            except Unavailable as error:
                failure = error
            except Exception as error:
                failure = Unavailable(str(report_bug(error, "Intake")))
                await asyncio.sleep(1)  # The bus redelivers at once.
            self._in_hand.difference_update(submissions)
            for submission in submissions:
                if submission.committed.cancelled():
                    continue
                if failure:
                    submission.committed.set_exception(failure)
                else:
                    submission.committed.set_result(None)
        self._tasks.discard(asyncio.current_task())
        if not self._tasks:
            self.pulse.moved_at = None

    async def _commit_in_turn(self, requests: list[Request], handed_in_at: int) -> None:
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
                self.pulse.moved()
