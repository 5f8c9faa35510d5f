"""Keeps in the store the commands that cannot be applied yet, so that only their own timers wait.

A parked command is like a message in nsqd: it is removed only after its commit and its reply.
"""

import structlog

from ...errors import Invalid
from ...model.commands.parser import Parser
from ...model.commands.request import Request
from ...store.parked import read_command
from ...store.session import Session
from ...store.store import Store
from ..clock import Clock
from ..containment import contain
from ..loop import AT_ONCE, Alarm, Loop, TimeSlice
from .applying import Applier
from .replies import Replies

log = structlog.get_logger()

#: Between tries at a command whose timer is still locked.
RETRY_EVERY_MS = 250
#: How long the commands that a node was trying when it died stay its own.
LEASE_MS = 5000


class Parking(Loop):
    def __init__(
        self, clock: Clock, store: Store, parser: Parser, applier: Applier, replies: Replies
    ) -> None:
        super().__init__(Alarm(clock))
        self._clock = clock
        self._store = store
        self._parser = parser
        self._applier = applier
        self._replies = replies

    async def park(self, requests: list[Request]) -> None:
        """Raises Unavailable."""

        async def attempt(some: list[Request]) -> None:
            await self._store.transact(lambda session: session.parked.add(some, self._clock.now()))
            for request in some:
                request.parked = True
            first = some[0]
            name = first.id or first.tag
            log.warning("command parked", type=first.command.type, id=name, count=len(some))

        async def reject(request: Request, fault: Invalid) -> None:
            request.reject(fault)

        for request in requests:
            if request.command.if_version:  # Whoever holds the timer may be changing it.
                request.status = "conflict"
        await contain([each for each in requests if not each.command.if_version], attempt, reject)
        if requests:
            self.alarm.set()

    async def step(self, wanted_at: int) -> int | None:
        now = self._clock.now()
        earliest = await self._store.transact(lambda session: session.parked.earliest())
        if earliest is None or earliest > now:
            return earliest
        records = await self._store.transact(lambda s: s.parked.lease(now, now + LEASE_MS))

        async def attempt(serials: list[int]) -> None:
            requests, time_slice = [], TimeSlice()
            for serial in serials:
                command = read_command(records[serial])
                requests.append(self._parser.parse_one(command.text, command.stamp, command.sender))
                if time_slice.is_over():
                    await time_slice.pass_on()
            serial_of = dict(zip(map(id, requests), serials, strict=True))
            # A suspect may break the connection, so the others are answered and removed first.
            usual, suspects = self._applier.suspects.split(requests)
            for group in filter(None, (usual, *([each] for each in suspects))):
                await self._apply({serial_of[id(each)]: each for each in group})

        async def leave(serial: int, fault: Invalid) -> None:
            log.error("parked command cannot be applied", serial=serial, cause=str(fault))

        await contain(list(records), attempt, leave)
        return AT_ONCE if records else now + RETRY_EVERY_MS

    async def _apply(self, requests: dict[int, Request]) -> None:
        valid = [request for request in requests.values() if request.error is None]
        for request in await self._applier.try_all(valid, wait=False, are_parked=True):
            request.parked = True
        done = {serial: request for serial, request in requests.items() if not request.parked}
        await self._replies.send(list(done.values()))

        async def finish(session: Session) -> None:
            # If some went through, the rest may only have been too large to go with them.
            again_at = self._clock.now() + (0 if done else RETRY_EVERY_MS)
            await session.parked.remove(done)
            await session.parked.postpone(requests.keys() - done, again_at)

        await self._store.transact(finish)
