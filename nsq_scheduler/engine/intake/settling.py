"""Brings each request of a batch to an outcome, or says that it must wait."""

from ...errors import Contended, Invalid
from ...model.commands.request import Request
from ...model.timers.record import NewerRecord
from ..committer import Committer, TimerTransaction
from ..containment import contain
from .applying import Applier, tags_given

#: A batch that must be tried again shrinks, down to this many requests.
SMALL_BATCH = 50
#: To reject one of these would let its timer fire.
NEVER_REJECTED = ("cancel", "pause")


class Settler:
    def __init__(self, committer: Committer, applier: Applier) -> None:
        self._committer = committer
        self._applier = applier

    async def settle(self, requests: list[Request], wait: bool = True) -> list[Request]:
        """One try at each. Returns those to try again, in order. Raises Unavailable.

        A lock that no read can pass over, such as on a row that is being inserted, stops its whole
        transaction. With `wait` that takes a second, and all are returned. Without, it takes no
        time, and so the request at fault is found.
        """
        left: list[Request] = []
        # Those by tag get a transaction that holds no timer while it waits for the gate.
        for by_tag in (True, False):
            some = [request for request in requests if (not request.id) is by_tag]
            await self._settle_part(some, requests, wait, left)
        return left

    async def _settle_part(
        self, part: list[Request], batch: list[Request], wait: bool, left: list[Request]
    ) -> None:
        async def attempt(some: list[Request]) -> None:
            try:
                held, untried = await self._commit(some, batch, wait)
            except NewerRecord as error:  # A node of a later release will take it.
                raise Contended(str(error)) from None
            except Contended:
                if not wait:
                    raise
                held, untried = some, []
            left.extend(held)
            # Nothing is in their way. Parked, they would pile up faster than they are applied.
            await self._settle_part(untried, batch, wait, left)

        async def set_aside(request: Request, fault: Invalid) -> None:
            if request.command.type in NEVER_REJECTED:
                left.append(request)
            else:
                request.reject(fault)

        await contain(part, attempt, set_aside, left.append)

    async def _commit(
        self, requests: list[Request], batch: list[Request], wait: bool
    ) -> tuple[list[Request], list[Request]]:
        """Returns those whose timers were held, and those that it did not come to."""
        most, retrying = len(requests), False

        async def apply(tx: TimerTransaction) -> list[Request]:
            if not requests[0].id:
                await self._applier.by_tag(tx, requests, tags_given(batch))
                return []
            # Nothing locks a new id, so a large batch could lose to other nodes time and again.
            nonlocal most, retrying
            if retrying:
                most = max(most // 4, SMALL_BATCH)
            retrying = True
            return await self._applier.by_id(tx, requests[:most])

        held = await self._committer.commit(apply, wait)
        return held, requests[most:]
