"""Finds and reads timers, their history and the nodes."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import NamedTuple, TypeVar

from ..model.timers.timer import State, Timer
from ..store.nodes import Node
from ..store.session import Session
from ..store.store import Store
from ..store.timers import reads
from ..store.timers.history import Commands, Fires
from ..store.timers.rows import LANES
from ..store.timers.search import Page, Place

T = TypeVar("T")
#: Timers in order, and where the next look begins, if there is more.
_Found = tuple[list[tuple[Place, Timer]], Place | None]

#: The most timers that one transaction reads, and the most ids that it looks through.
STEP = 250
WINDOW = 2000
#: A search begins from the timers of a state, not from the ids, if they are fewer than this.
RARE = 10_000

LIVE: Sequence[State] = ("scheduled", "paused")


class Census(NamedTuple):
    """Counts by state, and the earliest time that a timer is due."""

    timers: dict[State, int]
    earliest_due: int | None


class Queries:
    def __init__(self, store: Store) -> None:
        self._store = store
        # However many people look, firing finds at most one of them in line before it.
        self._turn = asyncio.Lock()

    async def timer(self, timer_id: str) -> Timer:
        """One that was never started has no state."""
        return (await self._read(lambda session: session.timers.read([timer_id])))[timer_id].timer

    async def timers(
        self, state: State | None, tag: str, prefix: str, after: Place | None, limit: int
    ) -> tuple[list[Timer], Place | None]:
        """A page, and where the next begins. Only long payloads or the end make it short."""
        page: list[Timer] = []
        size = 0
        states = [state] if state else list(LANES)
        # One more than fits tells whether there is a next page.
        async with aclosing(self._search(states, tag, prefix, after, limit + 1)) as search:
            async for found, _ in search:
                for place, timer in found:
                    if len(page) == limit or size > reads.BATCH_BYTES:
                        return page, after
                    page.append(timer)
                    size, after = size + len(timer.payload if timer.definition else b""), place
        return page, None

    async def live_timers(self, tag: str = "") -> AsyncGenerator[list[Timer], None]:
        """All of them, some at a time. In order of id, so none is seen twice as it moves on."""
        async for found, _ in self._search(LIVE, tag, "", None, STEP):
            yield [timer for _, timer in found]

    async def history(self, timer: Timer, now: int) -> tuple[Commands, Fires]:
        return await self._read(lambda session: session.history.read(timer, now))

    async def count_tagged(self, tag: str) -> tuple[dict[State, int], bool]:
        """A tag's timers by state, and whether that is all of them. If not, there are more."""
        return await self._read(lambda session: session.search.count_tagged(tag))

    async def nodes(self) -> list[Node]:
        return await self._read(lambda session: session.nodes.read())

    async def census(self) -> Census:
        return Census(
            await self._read(lambda session: session.counts.read()),
            await self._read(lambda session: session.timers.earliest_due()),
        )

    async def _search(
        self, states: Sequence[State], tag: str, prefix: str, after: Place | None, most: int
    ) -> AsyncGenerator[_Found, None]:
        """What each transaction finds, and how far it came."""
        window = most = min(most, STEP)
        in_time_order = len(states) == 1 and not (tag or prefix)
        filed_as, rare = states, False
        if len(states) == 1 and not in_time_order:
            filed_as, rare = await self._read(lambda session: _plan(session, states[0]))

        async def look(session: Session) -> _Found:
            if in_time_order:
                return await _load(session, await session.search.by_time(states[0], after, most))
            return await _load(
                session,
                await session.search.by_id(
                    after, most, window=window, states=filed_as, rare=rare, tag=tag, prefix=prefix
                ),
            )

        while True:
            found, after = await self._read(look)
            # The indexes lag behind a command by tag until the walk over that tag is done.
            yield (
                [(p, t) for p, t in found if t.state in states and (not tag or tag in t.tags)],
                after,
            )
            if after is None:
                return
            if len(found) < most:
                window = WINDOW

    async def _read(self, work: Callable[[Session], Awaitable[T]]) -> T:
        async with self._turn:
            return await self._store.transact(work)


async def _plan(session: Session, state: State) -> tuple[Sequence[State], bool]:
    """The states under which the index may have a timer of this one, and whether they are rare."""
    states: list[State] = [state]
    if state != "failed" and await session.tags.is_walking():
        states = list({state, *LIVE})
    counts = await session.counts.read()
    return states, sum(counts[each] for each in states) < RARE


async def _load(session: Session, page: Page) -> _Found:
    rows = await session.timers.read([place.key.decode() for place in page.found])
    found: list[tuple[Place, Timer]] = []
    for place in page.found:
        row = rows.get(place.key.decode())
        if row is None:  # It did not fit, so the next look begins with it.
            return found, found[-1][0]
        found.append((place, row.timer))
    return found, page.reached
