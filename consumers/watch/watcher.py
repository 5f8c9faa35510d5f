"""Keeps one column under watch: polls it, and wakes up for each date that it saw coming."""

import asyncio
import heapq
import time
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
import structlog

from ...engine.consumer import Host
from ...engine.loop import RETRY_EVERY_SECONDS, Alarm
from ...engine.threads import off_loop
from ...errors import Unavailable
from ...store.watch.column import Cell, Unreadable, WatchedColumn
from .dates import Dates
from .ledger import Ledger
from .search import CROWD, PAGE, Search
from .subject import Subject


class Watcher:
    def __init__(self, host: Host, subject: Subject) -> None:
        self._host = host
        self._subject = subject
        self._log = structlog.get_logger(table=subject.table, column=subject.column)
        self._column = WatchedColumn(
            subject.database, subject.schema, subject.table, subject.key, subject.column
        )
        self._every = host.settings.poll_every
        # Two polls, so that one which comes late makes no date late.
        self._ahead = 2 * self._every + host.settings.scheduler_look_ahead
        #: Due times and packed keys: a heap, and a set of the same.
        self._coming: list[tuple[int, bytes]] = []
        self._known: set[tuple[int, bytes]] = set()
        self._alarm = Alarm(host.clock)
        self._kind: str | None = None
        self._problem: str | None = None
        self._polling = asyncio.Lock()

    async def run(self) -> None:
        try:
            await asyncio.gather(self._poll_forever(), self._wake_forever())
        finally:
            self._column.close()

    async def check(self) -> str | Unreadable:
        subject = self._subject
        name = f"{subject.table}.{subject.column} in {subject.database.name}"
        try:
            Dates(await off_loop(self._column.kind), subject.timezone)
        except Unreadable as error:
            return Unreadable(f"{name}: {error}")
        finally:
            self._column.close()
        return name

    async def drain(self) -> None:
        async with self._polling:
            with self._surviving():
                await self._prepare()
                await self._search.walk_whole()

    async def _poll_forever(self) -> None:
        while True:
            next_poll = time.monotonic() + self._every / 1000
            if self._host.store.problem:
                await asyncio.sleep(
                    RETRY_EVERY_SECONDS
                )  # Without the store we do not know the time.
                continue
            async with self._polling:
                with self._surviving():
                    await self._prepare()
                    await self._search.poll(self._ahead, self._host.clock.now() + self._every)
                    self._report(None)
            await asyncio.sleep(next_poll - time.monotonic())

    async def _wake_forever(self) -> None:
        while True:
            await self._alarm.wait()
            now, keys = self._host.clock.now(), list[Cell]()
            while self._coming and self._coming[0][0] <= now and len(keys) < PAGE:
                entry = heapq.heappop(self._coming)
                self._known.remove(entry)
                keys.append(msgspec.msgpack.decode(entry[1]))
            if self._coming:
                self._alarm.set(self._coming[0][0])
            with self._surviving():  # If this fails, the next poll finds the rows again.
                await self._ledger.settle(keys)

    def _expect(self, due: int, key: Cell) -> None:
        if due <= self._host.clock.now() + self._ahead and len(self._known) < CROWD:
            entry = due, msgspec.msgpack.encode(key)
            if entry not in self._known:
                self._known.add(entry)
                heapq.heappush(self._coming, entry)
                self._alarm.set(due)

    async def _prepare(self) -> None:
        """Check the column at every poll: it may be made, or change its type, while we run."""
        subject, column = self._subject, self._column
        kind = await off_loop(column.kind)
        if kind != self._kind:
            dates = Dates(kind, subject.timezone)
            await self._host.store.transact(lambda session: session.marks.register(subject.id))
            self._ledger = Ledger(self._host, subject, column, dates, self._expect)
            self._search = Search(self._host.clock, column, dates, self._ledger)
            self._kind = kind
            self._log.info("watching")

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except Unreadable as error:
            self._report(str(error))
        except Unavailable:
            pass  # The store or the bus, which report their own outages.
        except Exception:
            self._log.exception("unexpected error", job="Watcher")

    def _report(self, problem: str | None) -> None:
        if problem and problem != self._problem:
            self._log.error("watched table cannot be read", cause=problem)
        elif self._problem and not problem:
            self._log.info("watched table can be read again")
        self._problem = problem
