"""Lists, counts and groups runs for people, in transactions too short to make a timer late."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from functools import partial
from typing import TypeVar

from ..model.runs.filter import Group, RunFilter, Span
from ..model.runs.run import OPEN, Run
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
#: More paths than this with one target and error make one group. They probably hold ids.
MOST_PATHS = 20
#: Counting by state stops here, so that a scrape costs the same at any size.
COUNT_LIMIT = 10_000


class Search:
    def __init__(self, store: Store, now: Callable[[], int]) -> None:
        self._store = store
        self._now = now
        # However many people look, they use one connection between them.
        self._lock = asyncio.Lock()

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
            found, rest = await self.read(partial(_find, wanted, rest, most, window, True))
            for each in found:
                if len(ids) == limit or size > PAGE_BYTES:
                    return await self.load(ids), Span(span.low, each.place)
                ids.append(each.place.id)
                size += each.size
            window = WINDOW_RUNS
        return await self.load(ids), rest

    async def all(self, wanted: RunFilter, span: Span | None) -> AsyncIterator[list[Found]]:
        """Oldest first, some at a time. A run that ends an attempt meanwhile may come twice."""
        while span:
            find = partial(_find, wanted, span, WINDOW_RUNS, WINDOW_RUNS, False)
            found, span = await self.read(find)
            yield found

    async def count(self, wanted: RunFilter, span: Span, seconds: float) -> tuple[int, bool]:
        """How many match, and whether counting ended within that time."""
        total, give_up_at = 0, time.monotonic() + seconds
        rest: Span | None = span
        while rest and time.monotonic() < give_up_at:
            found, rest = await self.read(
                partial(_find, wanted, rest, WINDOW_RUNS, WINDOW_RUNS, True)
            )
            total += len(found)
        return total, rest is None

    async def groups(self, wanted: RunFilter, span: Span | None, with_paths: bool) -> list[Group]:
        """The largest, by target, path and error."""
        most_paths = MOST_PATHS if with_paths else 0
        by_cause: defaultdict[tuple[str, str], dict[str, Group]] = defaultdict(dict)
        examples: dict[tuple[str, str], int] = {}
        merged = set()
        while span:
            found, span = await self.read(partial(_group, wanted, span))
            for run_id, part in found:
                cause = part.target, part.error
                by_path, examples[cause] = by_cause[cause], run_id
                parts = [part]
                if part.path not in by_path and len(by_path) == most_paths:
                    merged.add(cause)
                    parts += (by_path.pop(path) for path in list(by_path))
                for each in parts:
                    each.path = "" if cause in merged else each.path
                    if (group := by_path.setdefault(each.path, each)) is not each:
                        group.add(each)
        groups = [group for by_path in by_cause.values() for group in by_path.values()]
        largest = sorted(groups, key=lambda group: -group.count)[:MOST_GROUPS]
        ids = [examples[group.target, group.error] for group in largest]
        types = {run.id: run.job.route.type for run in await self.load(ids)}
        for group, run_id in zip(largest, ids, strict=True):
            group.type = types.get(run_id, "")
        return largest

    async def counts(self) -> dict[str, int]:
        """By state, each up to COUNT_LIMIT. Those that are `retrying` are in another state too."""
        now = self._now()
        stored, retrying = await self.read(lambda s: s.run_search.counts(now, COUNT_LIMIT))
        shown: Counter[str] = Counter(retrying=retrying)
        for state, count in stored.items():
            shown[state.shown] += count
        return {state: min(count, COUNT_LIMIT) for state, count in shown.items()}

    async def count_holds(self) -> int:
        return await self.read(lambda s: s.limiters.count_holds(self._now(), COUNT_LIMIT))

    async def waiting_for_a_node(self, now: int) -> int:
        """For how many ms a run has been due that no live node can take."""

        async def look(session: Session) -> int:
            nodes = [node for node in await session.nodes.read() if node.is_live(now)]
            waiting = await session.lines.waiting(now, now)
            times = [at for r, at in waiting.items() if not any(n.can_take(r) for n in nodes)]
            return now - min(times, default=now)

        return await self.read(look)

    async def load(self, ids: Collection[int]) -> list[Run]:
        """In the order of `ids`, each with its obstacle."""

        async def read(session: Session) -> list[Run]:
            runs = {run.id: run for run in await session.runs.read(ids)}
            still_open = [run.id for run in runs.values() if run.state in OPEN]
            obstacles = await session.run_search.obstacles(still_open, self._now())
            for run_id, obstacle in obstacles.items():
                runs[run_id].obstacle = obstacle
            return [runs[run_id] for run_id in ids if run_id in runs]

        return await self.read(read)

    async def read(self, work: Callable[[Session], Awaitable[T]]) -> T:
        async with self._lock:
            return await self._store.transact(work)


async def _group(
    wanted: RunFilter, span: Span, session: Session
) -> tuple[list[tuple[int, Group]], Span | None]:
    return await session.run_search.group(wanted, span, WINDOW_RUNS)


async def _find(
    wanted: RunFilter, span: Span, most: int, window: int, newest_first: bool, session: Session
) -> tuple[list[Found], Span | None]:
    return await session.run_search.find(wanted, span, most, window, newest_first)
