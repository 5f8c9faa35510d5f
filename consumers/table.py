"""Takes commands from tables in users' databases. A row is deleted only after its commit.

So, like nsqd's statistics, a table shows every node what is unapplied on any of them.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from math import inf

import structlog

from ..bugs import report_bug
from ..bus.http_api import TIMEOUT_SECONDS
from ..bus.links import RETRY_EVERY_SECONDS
from ..bus.sources import MOST_PAUSE_SECONDS, CommandSource
from ..engine.clock import Offset
from ..engine.consumer import Consumer, Host
from ..engine.threads import off_loop
from ..errors import Invalid, Misconfigured, SchedulerError, Unavailable
from ..model.commands.request import Request
from ..model.ordering.instruction import Author
from ..model.ordering.stamp import IN_TIME_MS
from ..store.command_table import BATCH_BYTES, Batch, CommandTable, Reading, Refused, Row
from ..store.watch.connect import database_at
from ..store.watch.database import IDLE_TIMEOUT_SECONDS, Unreadable

log = structlog.get_logger()

#: Between readings while no timer is about to fire.
POLL_EVERY_SECONDS = 0.2
HEARTBEAT_EVERY_SECONDS = IDLE_TIMEOUT_SECONDS["writer"] / 4
#: Losing the oldest only makes the proof move in larger steps.
MAX_WATERMARKS = 10_000

_SENDER = Author("table")


class TableConsumer(Consumer):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._tables: dict[str, CommandTable] = {}
        self._sources: list[TableSource] = []
        self._polls: list[asyncio.Task[None]] = []
        for place, entry in enumerate(host.settings.command_table):
            try:
                database = database_at(entry.url.get_secret_value())
            except Misconfigured as error:
                raise Misconfigured(f"COMMAND_TABLE.{place}.url: {error}") from None
            name = f"{database.address}/{entry.table}"
            if name in self._tables:
                raise Misconfigured(f"COMMAND_TABLE: {name} is given twice")
            self._tables[name] = CommandTable(database, entry.table)

    def start(self) -> None:
        for name, table in self._tables.items():
            source = TableSource(self.host, name, table)
            self.host.monitor.add(source)
            self._sources.append(source)
            self._polls.append(asyncio.create_task(source.keep_polling()))

    async def stop(self) -> None:
        for task in self._polls:
            task.cancel()
        await asyncio.gather(*(source.stop() for source in self._sources))

    def connections(self) -> dict[str, bool]:
        return {x.presence.name: x.presence.state == "present" for x in self._sources}

    async def drain(self) -> None:
        now = time.monotonic()
        for source in self._sources:
            source.want(now)
            while source.vouched_for < now and not source.error:
                await asyncio.sleep(0.005)

    async def check(self) -> dict[str, str | SchedulerError]:
        async def check(name: str, table: CommandTable) -> str | SchedulerError:
            try:
                await off_loop(table.inspect)
                is_empty = (await off_loop(table.read)).ids is None
            except Unreadable as error:
                return Unavailable(f"{name}: {error}")
            finally:
                table.close()
            return f"{name}, {'no commands' if is_empty else 'with commands'} waiting"

        findings = await asyncio.gather(*(check(*each) for each in self._tables.items()))
        return {f"table {place}": finding for place, finding in enumerate(findings, 1)}


class TableSource(CommandSource):
    """Vouches that the rows committed before some time are gone, and takes those that it sees.

    A reading puts a watermark at the highest id. It has passed once no id up to that is left.
    """

    def __init__(self, host: Host, name: str, table: CommandTable) -> None:
        super().__init__(name, host.monitor.patience, host.monitor.advance)
        self._host, self._table = host, table
        self._watermarks: deque[tuple[float, int]] = deque(maxlen=MAX_WATERMARKS)
        self._clock: Offset | None = None
        self._reading: asyncio.Task[Reading | Unreadable] | None = None
        self._taking: asyncio.Task[None] | None = None
        #: Why the last reading failed, and why the last batch did.
        self._read_error = self._take_error = ""
        self._is_running = self._is_inspected = self._is_cut_off = self._is_stopping = False

    @property
    def error(self) -> str:
        return self._read_error or self._take_error

    @property
    def obstacle(self) -> str:
        usual = "commands are waiting in it" if self._watermarks else "it is slow to answer"
        return f"table {self.presence.name}: {self.error or usual}"

    def is_wrong(self, long_ago: float) -> bool:
        if self.presence.state == "present":
            return bool(self._take_error) and self.vouched_for < long_ago
        is_lasting = self._is_running or self._clock is None or self.presence.is_away(long_ago)
        return bool(self._read_error) and is_lasting

    def review(self, now: float) -> None:
        self._follow_outage(now)
        # It never counts as stopped: it keeps what was committed since the last reading.
        self.presence.review(now, self._is_running, has_stopped=False)
        self.is_awaited = self.presence.state != "passed_over"

    def _follow_outage(self, now: float) -> None:
        # The table is often on the store's server. Both then return, and it must be read first.
        is_cut_off = self._host.monitor.is_cut_off or bool(self._host.store.problem)
        if is_cut_off != self._is_cut_off:
            self._is_cut_off = is_cut_off
            (self.presence.cut_off if is_cut_off else self.presence.reconnected)(now)

    async def keep_polling(self) -> None:
        while True:
            self.want(time.monotonic())
            await asyncio.sleep(POLL_EVERY_SECONDS)

    async def stop(self) -> None:
        self._is_stopping = True
        self.task.cancel()
        if self._taking:
            await self._taking
        await off_loop(self._table.close)

    async def ask(self, asked_at: float) -> bool:
        if self._taking:
            await asyncio.wait([self._taking], timeout=MOST_PAUSE_SECONDS)
        # A thread cannot be stopped, so a reading that is late is waited for again next time.
        self._reading = self._reading or asyncio.create_task(off_loop(self._read))
        await asyncio.wait([self._reading], timeout=TIMEOUT_SECONDS)
        if not self._reading.done():
            self._is_running &= self.presence.state != "present"
            # Not `asked_at`, which is long ago if it was this node that froze.
            self._note_failure(time.monotonic() - TIMEOUT_SECONDS, "it does not answer")
            return False
        reading, self._reading = self._reading.result(), None
        if isinstance(reading, Unreadable):
            self._is_running = isinstance(reading, Refused)
            self._note_failure(time.monotonic(), str(reading))
            return False
        self._note(reading)
        if reading.ids and not self._taking:
            self._taking = asyncio.create_task(self._take_all())
        return True

    def _read(self) -> Reading | Unreadable:
        try:
            if not self._is_inspected:
                self._table.inspect()
            reading = self._table.read()
        except Exception as error:
            self._is_inspected = False
            return _as_unreadable(error)
        self._is_inspected = True
        return reading

    def _note_failure(self, since: float, cause: str) -> None:
        if not self.error:
            log.warning("a command table cannot be read", table=self.presence.name, cause=cause)
        self._read_error = cause
        self.presence.missed(since, cause)
        self.review(time.monotonic())

    def _note(self, reading: Reading) -> None:
        if self._read_error:
            log.info("a command table can be read again", table=self.presence.name)
        latest_ns = reading.shown_ns + self._table.precision_ns
        clock = Offset(reading.shown_ns - reading.answered_ns, latest_ns - reading.asked_ns)
        self._clock = (self._clock or clock).narrowed_by(clock)
        self._host.clocks.note_table(self.presence.name, self._clock)

        lowest, highest = reading.ids or (inf, 0)
        self._watermarks.append((reading.asked_ns / 1e9, highest))
        while self._watermarks and self._watermarks[0][1] < lowest:
            self.vouched_for = self._watermarks.popleft()[0]
            self._take_error = ""
        self._follow_outage(now := time.monotonic())
        is_caught_up = reading.ids is None and not self._is_cut_off
        self.presence.seen(now, is_caught_up)
        self._read_error, self._is_running, self.is_awaited = "", True, True

    async def _take_all(self) -> None:
        try:
            while self._may_take() and await self._take():
                pass
        except Unavailable:  # The store's outage is reported by itself.
            await asyncio.sleep(RETRY_EVERY_SECONDS)
        except Exception as error:
            cause = str(_as_unreadable(error))
            if cause != self._take_error:
                log.warning("commands stay in their table", table=self.presence.name, cause=cause)
            self._take_error, self._is_inspected = cause, False
            await asyncio.sleep(RETRY_EVERY_SECONDS)
        self._taking = None

    def _may_take(self) -> bool:
        host = self._host
        # A node that is about to be refused may have the wrong store, where rows would be lost.
        is_ready = host.admission.is_granted and host.clocks.is_agreed
        return is_ready and not (self._is_stopping or host.store.problem)

    async def _take(self) -> bool:
        """Apply and delete one batch. Returns whether more may be waiting."""
        batch = await off_loop(self._table.take)
        try:
            if batch.rows:
                await self._apply(batch)
                await off_loop(batch.delete)
        finally:
            await off_loop(batch.release)
        return batch.is_full

    async def _apply(self, batch: Batch) -> None:
        host = self._host
        requests = self._parse(batch.rows, host.clocks.table_correction_ns(self.presence.name))
        # The horizon covers what is older. A long transaction must not hold up other timers.
        applying = asyncio.create_task(host.intake.apply(requests, host.clock.now() - IN_TIME_MS))
        try:
            while not (await asyncio.wait([applying], timeout=HEARTBEAT_EVERY_SECONDS))[0]:
                await off_loop(batch.heartbeat)
        finally:
            await applying

    def _parse(self, rows: list[Row], correction_ns: int) -> Iterator[Request]:
        parse, shift_ns = self._host.intake.parse, correction_ns + self._table.precision_ns
        for row_id, created_ns, command in rows:
            source = b"%016x" % row_id
            if created_ns and len(command) <= BATCH_BYTES:
                yield from parse(command, created_ns + shift_ns, source, _SENDER)
                continue
            fault = Invalid("created_at", "is not a time; leave it to the database")
            if created_ns:
                fault = Invalid("", f"a row may hold {BATCH_BYTES >> 20} MiB at most")
            for request in parse(command, self._host.clock.latest_ns(), source, _SENDER):
                request.reject(fault)
                yield request


def _as_unreadable(error: Exception) -> Unreadable:
    return error if isinstance(error, Unreadable) else Refused(str(report_bug(error, "a table")))
