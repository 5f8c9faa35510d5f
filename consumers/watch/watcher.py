"""Keeps one column under watch: polls it, and wakes up for each date that it saw coming."""

import asyncio
import heapq
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from typing import Any

import msgspec
import structlog

from ...engine.consumer import Host
from ...engine.loop import RETRY_EVERY_SECONDS, Alarm
from ...engine.threads import off_loop
from ...errors import SchedulerError, Unavailable
from ...schedules import format_time
from ...store.watch.column import Cell, WatchedColumn
from ...store.watch.database import Unreadable
from . import outlook
from .dates import Dates
from .ledger import Ledger
from .memory import Claim
from .search import CROWD, PAGE, Search
from .subject import Subject, show_key


class Watcher:
    def __init__(self, host: Host, subject: Subject, claim: Claim) -> None:
        self.id = blake2b(msgspec.json.encode(subject.identity), digest_size=8).hexdigest()
        self._host = host
        self._subject = subject
        self._claim = claim
        self._log = structlog.get_logger(table=subject.source.table, column=subject.source.column)
        self._column = WatchedColumn(subject.source)
        self._every = host.settings.poll_every
        # Two polls, so that one which comes late makes no date late.
        self._ahead = 2 * self._every + host.settings.scheduler_look_ahead
        #: Due times and packed keys: a heap, and a set of the same.
        self._coming: list[tuple[int, bytes]] = []
        self._known: set[tuple[int, bytes]] = set()
        self._alarm = Alarm(host.clock)
        #: What the ledger and the search were made for.
        self._kind: str | None = None
        self._memory: int | None = None
        self._skipped: dict[Cell, str] = {}
        self._problem: str | None = None
        self._polled_at: int | None = None
        self._polling = asyncio.Lock()
        self._showing = asyncio.Lock()

    async def run(self) -> None:
        await asyncio.gather(self._poll_forever(), self._wake_forever())

    async def close(self) -> None:
        self._column.close()
        with suppress(Unavailable):  # Then the hold runs out by itself.
            await self._claim.release()

    async def check(self) -> str | SchedulerError:
        source = self._subject.source
        name = f"{source.table}.{source.column} in {source.database.name}"
        claim = None if self._host.store.problem else self._claim
        try:
            return f"{name}: {await outlook.check(self._host, self._subject, claim)}"
        except SchedulerError as error:
            return Unreadable(f"{name}: {error}")

    def show(self) -> dict[str, Any]:
        skipped = self._skipped.items()
        return {
            "id": self.id,
            **self._subject.show(),
            "state": "failing" if self._problem else "watching" if self._kind else "starting",
            "problem": self._problem,
            "polled_at": self._polled_at and format_time(self._polled_at),
            "skipped": [{"id": str(show_key(key))[:200], "cause": why} for key, why in skipped],
        }

    async def show_in_full(self) -> dict[str, Any]:
        shown: dict[str, Any] = self.show() | {"next": [], "fired": []}
        if self._memory is not None:
            shown["fired"] = await outlook.lately(self._host, self._memory)
        if not self._problem:
            try:
                async with self._showing:  # However many ask, it takes one more connection.
                    shown["next"] = await outlook.upcoming(self._host, self._subject)
            except Unreadable as error:
                shown["problem"] = f"the next dates cannot be read: {error}"
        return shown

    async def drain(self) -> None:
        async with self._polling:
            with self._surviving():
                await self._prepare()
                await self._search.walk_whole()

    async def _poll_forever(self) -> None:
        while True:
            next_poll = time.monotonic() + self._every / 1000
            if self._host.store.problem:  # Without the store we do not know the time.
                await asyncio.sleep(RETRY_EVERY_SECONDS)
                continue
            async with self._polling:
                with self._surviving():
                    await self._prepare()
                    await self._search.poll(self._ahead, self._host.clock.now() + self._every)
                    self._polled_at = self._host.clock.now()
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
        kind = await off_loop(column.inspect)
        dates = Dates(kind, subject.rules)
        memory = await self._claim.hold(column)
        if (kind, memory) != (self._kind, self._memory):
            self._ledger = Ledger(self._host, subject, memory, column, dates, self._expect)
            self._search = Search(self._host.clock, column, dates, self._ledger)
            self._kind, self._memory, self._skipped = kind, memory, self._ledger.complaints
            self._log.info("watching")

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except Unreadable as error:
            self._report(str(error))
        except Unavailable:
            pass  # The store or the bus, which report their own outages.
        except Exception as error:
            self._log.exception("unexpected error", job="Watcher")
            self._problem = f"unexpected error: {type(error).__name__}"

    def _report(self, problem: str | None) -> None:
        if problem and problem != self._problem:
            self._log.error("watched table cannot be read", cause=problem)
        elif self._problem and not problem:
            self._log.info("watched table can be read again")
        self._problem = problem
