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
from . import report
from .dates import Dates
from .lease import Lease
from .poller import BATCH_ROWS, MAX_NEAR_ROWS, Poller
from .reconciler import Reconciler
from .watch import Watch


class Watcher:
    def __init__(self, host: Host, watch: Watch, lease: Lease) -> None:
        self.id = blake2b(msgspec.json.encode(watch.identity), digest_size=8).hexdigest()
        self._host = host
        self._watch = watch
        self._lease = lease
        self._log = structlog.get_logger(table=watch.source.table, column=watch.source.column)
        self._column = WatchedColumn(watch.source)
        self._every_ms = host.settings.poll_every
        # Two polls ahead, so that one late poll makes no fire late.
        self._ahead_ms = 2 * self._every_ms + host.settings.scheduler_look_ahead
        #: Due times and packed keys: a heap, and a set of the same.
        self._wake_ups: list[tuple[int, bytes]] = []
        self._armed: set[tuple[int, bytes]] = set()
        self._alarm = Alarm(host.clock)
        #: The column's kind and the id of its marks. None until the reconciler has been made.
        self._prepared_for: tuple[str, int] | None = None
        self._problem: str | None = None
        self._polled_at: int | None = None
        self._polling = asyncio.Lock()
        self._showing = asyncio.Lock()

    async def run(self) -> None:
        await asyncio.gather(self._poll_forever(), self._wake_forever())

    async def close(self) -> None:
        self._column.close()
        with suppress(Unavailable):  # Then the lease expires by itself.
            await self._lease.release()

    async def check(self) -> str | SchedulerError:
        source = self._watch.source
        name = f"{source.table}.{source.column} in {source.database.name}"
        lease = None if self._host.store.problem else self._lease
        try:
            return f"{name}: {await report.check(self._host, self._watch, lease)}"
        except SchedulerError as error:
            return Unreadable(f"{name}: {error}")

    def show(self) -> dict[str, Any]:
        state = "watching" if self._prepared_for else "starting"
        nothing_skipped = {"skipped": [], "skipped_count": 0}
        return {
            "id": self.id,
            **self._watch.show(),
            "state": "failing" if self._problem else state,
            "problem": self._problem,
            "polled_at": self._polled_at and format_time(self._polled_at),
            **(self._reconciler.skipped.show() if self._prepared_for else nothing_skipped),
        }

    async def show_in_full(self) -> dict[str, Any]:
        """`next` and `fired` are None where they are not known."""
        shown: dict[str, Any] = self.show() | {"next": None, "fired": None}
        if self._prepared_for:
            shown["fired"] = await report.recent_fires(self._host, self._reconciler.marks_id)
        if shown["state"] == "watching":
            try:
                async with self._showing:  # However many ask, it takes one more connection.
                    dates, now = self._reconciler.dates, self._host.clock.now()
                    shown["next"] = await report.next_rows(self._watch, dates, now)
            except Unreadable as error:
                shown["problem"] = f"the next dates cannot be read: {error}"
        return shown

    async def drain(self) -> None:
        async with self._polling:
            with self._catching_errors():
                await self._prepare()
                await self._poller.scan_everything()

    async def _poll_forever(self) -> None:
        while True:
            next_poll = time.monotonic() + self._every_ms / 1000
            if self._host.store.problem:  # Without the store we do not know the time.
                await asyncio.sleep(RETRY_EVERY_SECONDS)
                continue
            async with self._polling:
                with self._catching_errors():
                    await self._prepare()
                    await self._poller.poll(self._ahead_ms, self._host.clock.now() + self._every_ms)
                    self._polled_at = self._host.clock.now()
                    self._set_problem(None)
            await asyncio.sleep(next_poll - time.monotonic())

    async def _wake_forever(self) -> None:
        while True:
            await self._alarm.wait()
            now, keys = self._host.clock.now(), list[Cell]()
            while self._wake_ups and self._wake_ups[0][0] <= now and len(keys) < BATCH_ROWS:
                entry = heapq.heappop(self._wake_ups)
                self._armed.remove(entry)
                keys.append(msgspec.msgpack.decode(entry[1]))
            if self._wake_ups:
                self._alarm.set(self._wake_ups[0][0])
            with self._catching_errors():  # If this fails, the next poll finds the rows again.
                await self._reconciler.reconcile(keys)

    def _arm_wake_up(self, due: int, key: Cell) -> None:
        if due <= self._host.clock.now() + self._ahead_ms and len(self._armed) < MAX_NEAR_ROWS:
            entry = due, msgspec.msgpack.encode(key)
            if entry not in self._armed:
                self._armed.add(entry)
                heapq.heappush(self._wake_ups, entry)
                self._alarm.set(due)

    async def _prepare(self) -> None:
        """Check the column at every poll: it may be made, or change its type, while we run."""
        watch, column = self._watch, self._column
        kind = await off_loop(column.inspect)
        dates = Dates(kind, watch.rules)
        marks_id = await self._lease.renew(column)
        if (kind, marks_id) != self._prepared_for:
            self._prepared_for = kind, marks_id
            self._reconciler = Reconciler(
                self._host, watch, marks_id, column, dates, self._arm_wake_up
            )
            self._poller = Poller(self._host.clock, self._reconciler)
            self._log.info("watching")

    @contextmanager
    def _catching_errors(self) -> Iterator[None]:
        try:
            yield
        except Unreadable as error:
            self._set_problem(str(error))
        except Unavailable:
            pass  # The store or the bus, which report their own outages.
        except Exception as error:
            self._log.exception("unexpected error", job="Watcher")
            self._problem = f"unexpected error: {type(error).__name__}"

    def _set_problem(self, problem: str | None) -> None:
        if problem and problem != self._problem:
            self._log.error("watched table cannot be read", cause=problem)
        elif self._problem and not problem:
            self._log.info("watched table can be read again")
        self._problem = problem
