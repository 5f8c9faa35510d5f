"""Takes requests from every source and commits them in batches.

A batch is whatever has arrived while the one before was written, so nothing waits when idle.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count

from ...bugs import report_bug
from ...errors import Contended, Invalid, Unavailable
from ...model.commands.common_parser import one_shot
from ...model.commands.fields import Start
from ...model.commands.parser import Parser
from ...model.commands.request import Request
from ...model.ordering.instruction import Author
from ...model.ordering.stamp import NS_PER_MS
from ...model.timers.recovery import FAR_AHEAD_MS
from ..clock import Clock
from ..health import Liveness
from ..loop import TimeSlice
from .applying import Applier
from .dry_run import rehearse
from .parking import Parking
from .replies import Replies

#: More batches than this at once would only get in each other's way.
MAX_WRITERS = 3
#: After a batch that was not full, the next waits for it this long at most, and grows meanwhile.
GATHER_SECONDS = 0.005
#: nsqd lets a node have 2,600 unfinished messages, and the writers should have a share each.
MAX_SINGLE_COMMANDS = 800
#: About the most payload in one batch of commands.
BATCH_BYTES = 2 * 1024 * 1024
#: The most stored payload that the answer to one array shows. Each command has an equal share.
ANSWER_BYTES = 32 * 1024 * 1024
#: An unapplied request holds back all timers, so it is parked this long after it came.
PARK_AFTER_MS = 300
#: The same for a caller that waits for the answer, counted from the last progress.
PARK_DIRECT_AFTER_SECONDS = 1.0
#: Every timer waits while a message is read, so what is left of an array after this is parked.
READ_SECONDS = 0.2
#: Every timer waits for this many commands that may each take milliseconds, over HTTP.
PART_COMMANDS = 100
#: A start with only an `at` or an `after` counts as this much of one.
ONE_SHOT_COST = 0.02
RETRY_EVERY_SECONDS = 0.01
_HTTP = Author("http")


class _Submission:
    """Requests that were handed in together. They are parsed only as batches take them."""

    def __init__(
        self,
        requests: Iterable[Request],
        sent_at: int,
        now: int,
        on_batch_end: Callable[[], None] | None,
    ) -> None:
        self.requests = iter(requests)
        self.sent_at, self.received_at = sent_at, now
        #: None for a caller that takes its answers from the requests, and so needs no replies.
        self.on_batch_end = on_batch_end
        #: Its batches that are not over, counting one for the requests still in the queue.
        self.open_batches = 1
        self.failure: Unavailable | None = None
        self.is_over = asyncio.Event()


def _cost(request: Request) -> float:
    """The most that it may take, compared with the slowest kind of command."""
    command = request.command
    if request.plain or command.type == "cancel":
        return 0
    is_one_shot = type(command) is Start and one_shot(command.schedule) != (None, None)
    return ONE_SHOT_COST if is_one_shot else 1


def _parts(requests: list[Request]) -> Iterator[list[Request]]:
    """The commands of a caller that waits are not parked for their cost, so they go in parts."""
    start, cost = 0, 0.0
    for end, request in enumerate(requests, 1):
        cost += _cost(request)
        if cost >= PART_COMMANDS or end == len(requests):
            yield requests[start:end]
            start, cost = end, 0


class Intake:
    def __init__(
        self,
        applier: Applier,
        parser: Parser,
        clock: Clock,
        parking: Parking,
        replies: Replies,
        batch_size: int,
        connections: int,
    ) -> None:
        self._clock = clock
        self._parking = parking
        self._replies = replies
        self._applier = applier
        self._parser = parser
        self.parse = partial(parser.parse, seconds=READ_SECONDS)
        #: Applies requests by id in the caller's own transaction.
        self.apply_within = applier.apply_within
        self._batch_size = batch_size
        self._writers = asyncio.Semaphore(min(connections, MAX_WRITERS))
        #: When a request last came in, on the monotonic clock.
        self.active_at = 0.0
        self._queue: deque[_Submission] = deque()
        self._unfinished: set[_Submission] = set()
        self._batcher: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        #: The ids in each batch that is being written, by the event that marks its end.
        self._writing: dict[asyncio.Event, set[str]] = {}
        self._serial = count()
        self.liveness = Liveness("Intake")
        self.liveness.moved_at = None

    def caught_up_to(self, now: int) -> int:
        """Of all that was handed in, what was sent before this time is committed."""
        return min([now, *(submission.sent_at for submission in self._unfinished)])

    async def apply_now(
        self,
        body: bytes,
        wants_timer: bool = True,
        dry_run: bool = False,
        sender: Author = _HTTP,
        hide_secrets: bool = False,
        admit: Callable[[list[Request]], None] = lambda _: None,
    ) -> list[Request]:
        """Apply a command or an array from a caller that waits: it outranks what is stored.

        `admit` may refuse them all, by raising.
        """
        if self._clock.latest_ns() // NS_PER_MS - self._clock.now() > FAR_AHEAD_MS:
            # The later of the two would be the stamp, and could put a timer to sleep.
            raise Unavailable("the clocks disagree, and no nsqd can say which of them is right")
        source, received_ns = b"%x" % next(self._serial), self._clock.latest_ns()
        requests, time_slice = [], TimeSlice()
        for request in self._parser.parse(body, received_ns, source, sender):
            request.direct, request.wants_timer = True, wants_timer
            request.hides_secrets = dry_run and hide_secrets
            if request.command.reply_to and not request.error:
                request.error = Invalid("reply_to", "is for the bus; over HTTP, read the answer")
            requests.append(request)
            if time_slice.is_over():
                await time_slice.pass_on()
        admit(requests)
        for request in requests:
            request.max_shown_bytes = len(request.payload) + ANSWER_BYTES // len(requests)
        if dry_run:
            await rehearse(self._applier, requests)
        else:
            sent_at = received_ns // NS_PER_MS
            for part in _parts(requests):
                await self.apply(part, sent_at, None)
                sent_at = max(sent_at, self._clock.now() - PARK_AFTER_MS)
        if parked := next((request for request in requests if request.parked), None):
            raise Contended(
                f"{parked.id or parked.tag!r} cannot be changed just now; the command is stored, "
                "and the timer does not fire until it has been applied"
            )
        return requests

    async def apply(
        self,
        requests: Iterable[Request],
        sent_at: int | None = None,
        on_batch_end: Callable[[], None] | None = lambda: None,
    ) -> None:
        """Commit or park the requests, in order, and answer them. Raises Unavailable.

        Timers due after `sent_at`, by default the present, wait for them. `on_batch_end` is
        called as each of their batches ends.
        """
        self.active_at, now = time.monotonic(), self._clock.now()
        submission = _Submission(requests, sent_at or now, now, on_batch_end)
        self._queue.append(submission)
        self._unfinished.add(submission)
        self._batcher = self._batcher or asyncio.create_task(self._make_batches())
        await submission.is_over.wait()
        if submission.failure:
            raise submission.failure

    async def stop(self) -> None:
        while tasks := self._tasks | set(filter(None, [self._batcher])):
            await asyncio.wait(tasks)

    async def _make_batches(self) -> None:
        while self._queue:
            await self._writers.acquire()
            self.liveness.moved()
            task = asyncio.create_task(self._write(*await self._next_batch()))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            # The database starts on this batch while we parse the next.
            await asyncio.wait([task], timeout=0 if self._queue else GATHER_SECONDS)
        self._batcher = None

    async def _next_batch(self) -> tuple[list[Request], list[_Submission]]:
        requests: list[Request] = []
        submissions: list[_Submission] = []
        size, time_slice = 0, TimeSlice()
        most, most_singly = self._batch_size, min(self._batch_size, MAX_SINGLE_COMMANDS)
        while self._queue:
            submissions.append(submission := self._queue[0])
            try:
                for request in submission.requests:
                    requests.append(request)
                    size += len(request.payload)
                    room = most if request.in_array else most_singly
                    if len(requests) >= room or size > BATCH_BYTES:
                        submission.open_batches += 1
                        return requests, submissions
                    if not len(requests) % 8 and time_slice.is_over():
                        await time_slice.pass_on()
            except Exception as error:
                submission.failure = Unavailable(str(report_bug(error, "parsing")))
            self._queue.popleft()
        return requests, submissions

    async def _write(self, requests: list[Request], submissions: list[_Submission]) -> None:
        failure = None
        try:
            await self._commit_in_order(requests, submissions[0].received_at)
            self._end([each for each in submissions if not each.on_batch_end], None)
            submissions = [each for each in submissions if each.on_batch_end]
            await self._replies.send(requests)
        except Unavailable as error:
            failure = error
        except Exception as error:
            failure = Unavailable(str(report_bug(error, "Intake")))
            await asyncio.sleep(1)  # The bus redelivers at once.
        self._end(submissions, failure)

    def _end(self, submissions: list[_Submission], failure: Unavailable | None) -> None:
        """One batch of each is over."""
        for submission in submissions:
            if submission.on_batch_end:
                submission.on_batch_end()
            submission.failure = submission.failure or failure
            submission.open_batches -= 1
            if not submission.open_batches:
                self._unfinished.remove(submission)
                submission.is_over.set()
        if not self._unfinished:
            self.liveness.moved_at = None

    async def _commit_in_order(self, requests: list[Request], received_at: int) -> None:
        """Wait for earlier batches that may have the same timers, so that replies are in order."""
        # A command by tag has an empty id, and may concern any timer.
        ids, is_written = {request.id for request in requests}, asyncio.Event()
        ahead = [
            event
            for event, theirs in self._writing.items()
            if "" in ids or "" in theirs or not ids.isdisjoint(theirs)
        ]
        self._writing[is_written] = ids
        try:
            for event in ahead:
                await event.wait()
            valid = [r for r in requests if r.error is None and not r.is_unread]
            if len(valid) < len(requests):
                await self._parking.park([request for request in requests if request.is_unread])
            await self._apply_or_park(valid, received_at)
        finally:
            del self._writing[is_written]
            is_written.set()
            self._writers.release()

    async def _apply_or_park(self, requests: list[Request], received_at: int) -> None:
        """Try until each request has an outcome, or has waited so long that it is parked."""
        left, moved_at = await self._applier.try_all(requests), time.monotonic()
        pause = 0.0
        while left:
            if time.monotonic() - moved_at > PARK_DIRECT_AFTER_SECONDS:
                return await self._parking.park(left)
            if pause and self._clock.now() - received_at > PARK_AFTER_MS:
                await self._parking.park([request for request in left if not request.direct])
                left = [request for request in left if request.direct]
            await asyncio.sleep(pause)
            requests, left = left, await self._applier.try_all(left, wait=False)
            pause = RETRY_EVERY_SECONDS
            if len(left) < len(requests):
                moved_at = time.monotonic()
                self.liveness.moved()
