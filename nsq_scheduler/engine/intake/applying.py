"""Applies a batch of requests: those by tag in one transaction, and those by id in another."""

import time
from collections import Counter

from ...errors import Contended, Disconnected, Invalid
from ...model.catalog import Catalog
from ...model.commands.request import Request
from ...model.ordering.stamp import NS_PER_MS
from ...model.timers import recovery, tag_commands
from ...model.timers.record import NewerRecord
from ..clock import Clock
from ..cluster.capabilities import Capabilities
from ..committer import Committer, TimerTransaction
from ..containment import contain
from .full import FullTimers
from .plain import PlainTimers
from .suspects import Suspects

#: To reject one of these would let its timer fire.
NEVER_REJECTED = ("cancel", "erase", "pause")
#: Most starts have new ids, so they are inserted without a read. Once an id has turned out to
#: exist, this many batches read first.
READ_FIRST_BATCHES = 20
#: Once one try has lost this long to other transactions, it leaves the rest for the next.
MAX_CONTENDED_SECONDS = 0.25


class Applier:
    def __init__(
        self, committer: Committer, catalog: Catalog, capabilities: Capabilities, clock: Clock
    ) -> None:
        self.committer = committer
        self._clock = clock
        self._plain = PlainTimers(catalog, capabilities, clock)
        self._full = FullTimers(catalog, capabilities, clock)
        self._batches_to_read_first = 0
        self.suspects = Suspects()

    async def try_all(
        self, requests: list[Request], wait: bool = True, are_parked: bool = False
    ) -> list[Request]:
        """One try at each. Returns those to try again. Raises Unavailable.

        With `wait`, the first lock that is in the way is waited for, up to a second. A transaction
        that fails is halved until the request at fault is alone.
        """
        left: list[Request] = []
        lost_seconds = 0.0

        async def commit(some: list[Request]) -> None:
            nonlocal wait, lost_seconds
            if lost_seconds > MAX_CONTENDED_SECONDS:
                return left.extend(some)
            has_begun, began_at = False, time.monotonic()

            async def work(tx: TimerTransaction) -> list[Request]:
                nonlocal has_begun
                has_begun = True
                if some[0].id:
                    return await self.by_id(tx, some, hope_new=wait)  # Only until a try has failed.
                return await self.by_tag(tx, some, requests)

            try:
                left.extend(await self.committer.commit(work, wait=wait, retry=False))
            except NewerRecord as error:  # A node of a later release will take it.
                raise Contended(str(error)) from None
            except Contended:
                lost_seconds += time.monotonic() - began_at
                wait, self._batches_to_read_first = False, READ_FIRST_BATCHES
                raise
            except Disconnected:
                self.suspects.blame(some if has_begun else [])
                raise
            self.suspects.clear(some)

        async def reject(request: Request, fault: Invalid) -> None:
            if request.command.type in NEVER_REJECTED:
                left.append(request)
            else:
                request.reject(fault)

        usual, suspects = self.suspects.split(requests)
        # Those by tag go apart, so that no timer stays locked while they wait for the tag lock.
        by_tag = [request for request in usual if not request.id]
        await contain(by_tag, commit, reject, left.append)
        by_id = [request for request in usual if request.id] if by_tag else usual
        await contain(by_id, commit, reject, left.append)
        for request in suspects:
            if not are_parked:
                left.append(request)
            elif self.suspects.is_at_fault(request) and request.command.type not in NEVER_REJECTED:
                request.reject(Invalid("", "storing it breaks the connection to the database"))
            else:
                await contain([request], commit, reject, left.append)
        return left

    async def apply_within(self, tx: TimerTransaction, requests: list[Request]) -> None:
        """For requests by id. Raises Contended if another transaction holds one of the timers."""
        while requests:
            left = await self.by_id(tx, requests)
            if len(left) == len(requests):
                raise Contended(f"another transaction holds the timer {left[0].id!r}")
            requests = left

    async def by_id(
        self, tx: TimerTransaction, requests: list[Request], hope_new: bool = False
    ) -> list[Request]:
        """Returns the requests whose timers are held by another transaction, or did not fit.

        With `hope_new`, a plain start may be inserted although its id exists. That fails the
        transaction.
        """
        session = tx.session
        if tags := tags_given(requests):
            await session.tags.lock_shared()
        # The plain road takes one command for each timer. The merge deals with more.
        repeated = _repeated_ids(requests)
        must_read = [r.id for r in requests if not (hope_new and r.plain) or r.id in repeated]
        keys, to_insert = dict.fromkeys(map(str.encode, must_read)), set()
        if self._batches_to_read_first:
            self._batches_to_read_first -= 1
            to_insert = {r.id.encode() for r in requests}.difference(keys)
            keys |= dict.fromkeys(to_insert)
        stored, left_out = await session.timers.try_lock(keys, to_insert)
        if to_insert and not to_insert.isdisjoint([each[1] for each in stored]):
            self._batches_to_read_first = READ_FIRST_BATCHES
        commands = await session.tags.commands(tags) if tags else {}

        not_plain = repeated.union(map(bytes.decode, left_out))
        requests = await self._plain.apply(tx, requests, stored, commands, not_plain)
        if not requests:
            return []
        keys = dict.fromkeys([request.id.encode() for request in requests])
        stored = [each for each in stored if each[1] in keys]
        rows = await session.timers.rows_by_id(keys, stored, left_out)
        return await self._full.apply(tx, requests, rows, commands)

    async def by_tag(
        self, tx: TimerTransaction, requests: list[Request], batch: list[Request]
    ) -> list[Request]:
        """The other requests of the `batch` may be giving these tags to timers."""
        tags = tx.session.tags
        # It costs a read for each tag, so only for those who will hear the answer.
        unused = {r.tag for r in requests if r.direct or r.command.reply_to} - tags_given(batch)
        unused -= await tags.in_use(unused)
        await tags.lock_exclusive()
        unused -= await tags.in_use(unused)  # The lock waits for starts to commit.
        stored, changed = await tags.commands({request.tag for request in requests}), {}
        for request in requests:
            known = stored.setdefault(request.tag, [])
            new = request.instruction(request.stamp, None)
            recovery.pull_back_tag_commands(known, new.stamp, self._clock.latest_ns() // NS_PER_MS)
            if request.direct and request.command.sent_at is None:
                new.stamp = new.stamp.later_than(tag_commands.latest(known, new.kind))
            request.status = tag_commands.add(known, new)
            if request.status != "unchanged":
                changed[request.tag] = known
            if request.tag in unused:
                request.status = "not_found"  # It is stored even so: it may have overtaken a start.
        await tags.write_commands(changed, self._clock.now())
        tx.after_commit(tx.wakeups.tag_commanded.set)
        return []


def tags_given(requests: list[Request]) -> set[str]:
    return {tag for request in requests for tag in request.tags}


def _repeated_ids(requests: list[Request]) -> set[str]:
    if len({request.id for request in requests}) == len(requests):
        return set()
    return {name for name, times in Counter([r.id for r in requests]).items() if times > 1}
