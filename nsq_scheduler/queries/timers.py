"""Finds and reads timers, their history and the nodes."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from functools import partial
from typing import NamedTuple, TypeVar

from ..model.timers.history import Commanded
from ..model.timers.pauses import pausing_command, repeated_pause
from ..model.timers.timer import State, Timer
from ..model.timers.upcoming import fires_between
from ..store.nodes import Node
from ..store.session import Session
from ..store.store import Store
from ..store.timers import reads
from ..store.timers.due_counts import BEGINNING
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
#: A search by when timers are due answers after this long, with what it has.
DUE_SEARCH_FOR_SECONDS = 0.25
#: A page of pauses ends after this long, or once it has this many.
PAUSES_FOR_SECONDS = 1
PAUSES_ON_A_PAGE = 500

LIVE: Sequence[State] = ("scheduled", "paused")


class TimerFilter(NamedTuple):
    states: Sequence[State] = tuple(LANES)
    tag: str = ""
    prefix: str = ""
    #: Only timers with a fire between these two times, inclusive.
    due: tuple[int, int] | None = None

    def matches(self, timer: Timer) -> bool:
        if timer.state not in self.states or (self.tag and self.tag not in timer.tags):
            return False
        return not self.due or fires_between(timer, *self.due)


class Census(NamedTuple):
    """Counts by state, and the earliest time that a timer is due."""

    timers: dict[State, int]
    earliest_due: int | None


class Queries:
    def __init__(self, store: Store) -> None:
        self._store = store
        # However many people look, they use one connection between them.
        self._lock = asyncio.Lock()

    async def timer(self, timer_id: str) -> Timer:
        """One that was never started has no state."""
        return (await self._read(partial(read_timers, [timer_id])))[timer_id]

    async def timers(
        self, wanted: TimerFilter, after: Place | None, limit: int
    ) -> tuple[list[Timer], Place | None]:
        """A page, and where the next begins. Long payloads or a slow search make it short."""
        page: list[Timer] = []
        size, give_up_at = 0, time.monotonic() + DUE_SEARCH_FOR_SECONDS
        # One more than fits tells whether there is a next page.
        async with aclosing(self._search(wanted, after, limit + 1)) as search:
            async for found, reached in search:
                for place, timer in found:
                    if len(page) == limit or size > reads.BATCH_BYTES:
                        return page, after
                    page.append(timer)
                    size, after = size + len(timer.payload if timer.definition else b""), place
                if wanted.due and time.monotonic() > give_up_at:
                    return page, reached
        return page, None

    async def live_timers(self, tag: str = "") -> AsyncGenerator[list[Timer], None]:
        """All of them, some at a time. In order of id, so none is seen twice as it moves on."""
        async for found, _ in self._search(TimerFilter(LIVE, tag), None, STEP):
            yield [timer for _, timer in found]

    async def history(self, timer: Timer, now: int) -> tuple[Commands, Fires]:
        return await self._read(lambda session: session.history.read(timer, now))

    async def count(self, wanted: TimerFilter, seconds: float) -> tuple[dict[State, int], bool]:
        """The matches by state, and whether counting ended within that time."""
        give_up_at = time.monotonic() + seconds
        if wanted.due:
            counts, complete = await self._count_by_reading(wanted, give_up_at)
        elif wanted.tag or wanted.prefix:
            counts, complete = await self._count_by_id(wanted, give_up_at)
        else:
            counts, complete = Counter(await self._read(lambda s: s.counts.read())), True
        return {state: counts[state] for state in wanted.states}, complete

    async def other_pauses(
        self, tag: str, after: Place | None, now: int
    ) -> tuple[dict[str, Commanded | None], Place | None]:
        """By id, some of a tag's timers that were paused other than by that tag."""
        pauses: dict[str, Commanded | None] = {}
        give_up_at = time.monotonic() + PAUSES_FOR_SECONDS
        async with aclosing(self._search(TimerFilter(["paused"], tag), after, STEP)) as search:
            async for found, reached in search:
                for _, timer in found:
                    pause = pausing_command(timer, timer.history.commands)
                    if not pause:
                        commands, _ = await self.history(timer, now)
                        pause = pausing_command(timer, [entry for _, entry in commands])
                    if not pause or pause.tag != tag or (pause := repeated_pause(timer, tag)):
                        pauses[timer.id] = pause
                if len(pauses) >= PAUSES_ON_A_PAGE or time.monotonic() > give_up_at:
                    return pauses, reached
        return pauses, None

    async def nodes(self) -> list[Node]:
        return await self._read(lambda session: session.nodes.read())

    async def census(self) -> Census:
        return Census(
            await self._read(lambda session: session.counts.read()),
            await self._read(lambda session: session.timers.earliest_due()),
        )

    async def _count_by_id(
        self, wanted: TimerFilter, give_up_at: float
    ) -> tuple[Counter[State], bool]:
        is_walking = await self._read(lambda session: session.tags.is_walking())
        counts: Counter[State] = Counter()
        after: Place | None = None
        while True:
            found, after = await self._read(partial(_count_window, wanted, after))
            counts += found
            if after is None or time.monotonic() > give_up_at:
                break
        if not is_walking:
            return counts, after is None
        # The lanes lag behind a command by tag, so only reading tells which timers are live.
        live, complete = await self._count_by_reading(wanted._replace(states=LIVE), give_up_at)
        gone = sum(counts.pop(state, 0) for state in LIVE) - live.total()
        counts["cancelled"] += max(gone, 0) if complete else 0
        return counts + live, complete and after is None

    async def _count_by_reading(
        self, wanted: TimerFilter, give_up_at: float
    ) -> tuple[Counter[State], bool]:
        counts: Counter[State] = Counter()
        async with aclosing(self._search(wanted, None, STEP)) as search:
            async for found, after in search:
                counts.update(timer.state for _, timer in found if timer.state)
                if after and time.monotonic() > give_up_at:
                    return counts, False
        return counts, True

    async def _search(
        self, wanted: TimerFilter, after: Place | None, most: int
    ) -> AsyncGenerator[_Found, None]:
        """What each transaction finds, and how far it came."""
        states, tag, prefix, due = wanted
        window = most = min(most, STEP)
        in_time_order = len(states) == 1 and not (tag or prefix)
        filed_as, rare = states, False
        if len(states) == 1 and not in_time_order:
            filed_as, rare = await self._read(lambda session: _plan(session, states[0]))

        async def look(session: Session) -> _Found:
            if in_time_order and due:
                return await _load(session, await _due_between(session, *due, after, most))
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
            yield [(place, timer) for place, timer in found if wanted.matches(timer)], after
            if after is None:
                return
            if len(found) < most:
                window = WINDOW

    async def _read(self, work: Callable[[Session], Awaitable[T]]) -> T:
        async with self._lock:
            return await self._store.transact(work)


async def read_timers(ids: list[str], session: Session) -> dict[str, Timer]:
    """By id. Long records may not all fit, and those that do not are left out."""
    return {name: row.timer for name, row in (await session.timers.read(ids)).items()}


async def _plan(session: Session, state: State) -> tuple[Sequence[State], bool]:
    """The states under which the index may have a timer of this one, and whether they are rare."""
    states: list[State] = [state]
    if state != "failed" and await session.tags.is_walking():
        states = list({state, *LIVE})
    counts = await session.counts.read()
    return states, sum(counts[each] for each in states) < RARE


async def _count_window(
    wanted: TimerFilter, after: Place | None, session: Session
) -> tuple[Counter[State], Place | None]:
    return await session.search.count(after, WINDOW, wanted.tag, wanted.prefix)


async def _due_between(
    session: Session, since: int, until: int, after: Place | None, most: int
) -> Page:
    """The timers whose next fire is in the span, and then the earlier ones that may repeat in it.

    Those come last, because finding them takes a look at every earlier timer.
    """
    after = after or Place(since, -1, b"")
    if after.at >= since:
        found, rest = await session.search.by_time("scheduled", after, most)
        inside = [place for place in found if place.at <= until]
        if rest and len(inside) == len(found):
            return Page(inside, rest)
        return Page(inside, Place(*BEGINNING, b"") if since else None)
    window = await session.counts.due.window(after[:2], since)
    found = await session.counts.due.first(window, most, only_full=True)
    return Page(
        found, found[-1] if len(found) == most else window.reached and Place(*window.reached, b"")
    )


async def _load(session: Session, page: Page) -> _Found:
    rows = await session.timers.read([place.key.decode() for place in page.found])
    found: list[tuple[Place, Timer]] = []
    for place in page.found:
        row = rows.get(place.key.decode())
        if row is None:  # It did not fit, so the next look begins with it.
            return found, found[-1][0]
        found.append((place, row.timer))
    return found, page.reached
