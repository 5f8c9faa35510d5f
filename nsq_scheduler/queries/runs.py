"""Lists, counts and groups runs for people, in transactions too short to make a timer late."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from ..model.runs.filter import Group, RunFilter, Span
from ..model.runs.run import Run, RunState
from ..store.runs.search import Found
from ..store.session import Session
from ..store.store import Store

T = TypeVar("T")

#: The most runs of one state that a transaction looks through.
WINDOW_RUNS = 2000
#: How long a listing searches before it answers with what it has, and a cursor.
SEARCH_FOR_SECONDS = 0.1
PAGE_BYTES = 8 * 1024 * 1024
MOST_GROUPS = 100
#: Counting by state stops here, so that a scrape costs the same at any size.
COUNT_LIMIT = 10_000


class Search:
    def __init__(self, store: Store) -> None:
        self._store = store
        # However many people look, firing finds at most one of them in line before it.
        self._turn = asyncio.Lock()

    async def page(
        self, wanted: RunFilter, span: Span, limit: int
    ) -> tuple[list[Run], Span | None]:
        """Newest first, and what is left. A page may be short even though more follow."""
        give_up_at = time.monotonic() + SEARCH_FOR_SECONDS
        ids: list[int] = []
        size, window = 0, limit + 1
        rest: Span | None = span
        while rest and time.monotonic() < give_up_at:
            # One more than fits tells whether there is a next page.
            most = limit + 1 - len(ids)
            found, rest = await self._read(partial(_find, wanted, rest, most, window))
            for each in found:
                if len(ids) == limit or size > PAGE_BYTES:
                    return await self._load(ids), Span(span.low, each.place)
                ids.append(each.place.id)
                size += each.size
            window = WINDOW_RUNS
        return await self._load(ids), rest

    async def count(self, wanted: RunFilter, span: Span | None) -> int:
        total = 0
        while span:
            count, span = await self._read(partial(_count, wanted, span))
            total += count
        return total

    async def groups(self, wanted: RunFilter, span: Span | None) -> list[Group]:
        """The largest, by target and error."""
        merged: dict[tuple[str, str], tuple[int, Group]] = {}
        while span:
            found, span = await self._read(partial(_group, wanted, span))
            for run_id, part in found:
                _, group = merged.setdefault((part.target, part.error), (run_id, part))
                if group is not part:
                    group.count, group.last_at = group.count + part.count, part.last_at
        largest = dict(sorted(merged.values(), key=lambda pair: -pair[1].count)[:MOST_GROUPS])
        for run in await self._load(list(largest)):
            largest[run.id].type = run.job.route.type
        return list(largest.values())

    async def counts(self) -> dict[str, int]:
        """By state, each up to COUNT_LIMIT. Those that are `retrying` are `waiting` too."""
        stored = await self._read(lambda session: session.run_search.counts(COUNT_LIMIT))
        shown: Counter[str] = Counter(retrying=stored[RunState.RETRYING])
        for state, count in stored.items():
            shown[state.shown] = min(shown[state.shown] + count, COUNT_LIMIT)
        return shown

    async def waiting_for_a_node(self, now: int) -> int:
        """For how many ms a run has been due that no live node can take."""

        async def look(session: Session) -> int:
            nodes = [node for node in await session.nodes.read() if node.is_live(now)]
            waiting = await session.turns.waiting(now, now)
            times = [at for r, at in waiting.items() if not any(n.can_take(r) for n in nodes)]
            return now - min(times, default=now)

        return await self._read(look)

    async def _load(self, ids: list[int]) -> list[Run]:
        runs = {run.id: run for run in await self._read(lambda session: session.runs.read(ids))}
        return [runs[run_id] for run_id in ids if run_id in runs]

    async def _read(self, work: Callable[[Session], Awaitable[T]]) -> T:
        async with self._turn:
            return await self._store.transact(work)


async def _count(wanted: RunFilter, span: Span, session: Session) -> tuple[int, Span | None]:
    return await session.run_search.count(wanted, span, WINDOW_RUNS)


async def _group(
    wanted: RunFilter, span: Span, session: Session
) -> tuple[list[tuple[int, Group]], Span | None]:
    return await session.run_search.group(wanted, span, WINDOW_RUNS)


async def _find(
    wanted: RunFilter, span: Span, most: int, window: int, session: Session
) -> tuple[list[Found], Span | None]:
    return await session.run_search.find(wanted, span, most, window, newest_first=True)
