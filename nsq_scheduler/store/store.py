"""The way in to the store: it runs transactions, and knows whether the database is there."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import TypeVar

import structlog
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlalchemy.util import greenlet_spawn

from ..errors import Contended, Disconnected, Invalid, Misconfigured, Unavailable
from ..settings import Settings
from . import schema
from .causes import cause_of
from .connect import dialect_for
from .dialects.dialect import IDLE_TIMEOUT_SECONDS, Fault
from .session import Session
from .tables import Tables
from .transaction import STATEMENT_DEADLINE_SECONDS, Transaction, driver_errors

log = structlog.get_logger()
T = TypeVar("T")

#: How long a transaction is retried while it keeps running into others.
CONFLICT_DEADLINE_SECONDS = 30
#: The pause before dialling a server that has refused to work.
REST_SECONDS = 1
#: A statement that takes this long means that every node was kept waiting.
STALL_SECONDS = 0.5


class Store:
    def __init__(self, settings: Settings) -> None:
        self.dialect = dialect_for(settings)
        self.tables = Tables(settings.sql_table, self.dialect)
        #: Where it is, without a password.
        self.address = self.dialect.address
        self.max_connections = self.dialect.max_connections
        self.shared_connections = max(self.max_connections - 1, 1)
        #: Why the database cannot be used, or None if it can.
        self.problem: str | None = "not connected yet"
        #: Called when it goes away or returns.
        self.on_change: list[Callable[[], None]] = []
        #: On the monotonic clock: when it last returned, and when a stall last ended.
        self.returned_at = self.stalled_at = 0.0
        self.retries = 0
        self._keep_finished_ms = settings.keep_finished
        self._rest_until = 0.0
        # Transactions queue here, not in the pool, so that an outage can end their wait.
        self._any = asyncio.Semaphore(self.max_connections)
        # All but firing's come through this one first, which leaves a connection free for it.
        self._shared = asyncio.Semaphore(self.shared_connections)

    @property
    def max_value_bytes(self) -> int:
        """About the most that one row can hold. It travels as hex."""
        return self.dialect.max_statement_bytes // 2 - 4096

    @property
    def has_free_connection(self) -> bool:
        """Whether a transaction that is not urgent would begin at once."""
        return not self._shared.locked()

    async def open(self, first: Callable[[Session], Awaitable[None]] | None = None) -> None:
        """Connect, check the server and migrate. Call it again after an outage.

        `first` is committed before anyone else may use the database.
        Raises Unavailable, or Misconfigured if waiting will not help.
        """
        await asyncio.sleep(self._rest_until - time.monotonic())
        while True:
            try:
                async with self._any:
                    with driver_errors(self.dialect):
                        await self._prepare()
                    if first:
                        await self._attempt(first)
                break
            except Misconfigured:
                await self.close()  # The connection may hold the migration lock.
                raise
            except DBAPIError as error:
                if self._fault(error) is not Fault.CONFLICT:
                    raise await self._lost(error) from error
        log.info("database connected", address=self.address)
        self.returned_at = time.monotonic()
        self.set_problem(None)

    async def probe(self) -> bool:
        """Fail as `open` would, but migrate nothing. Returns whether the tables are up to date."""
        try:
            with driver_errors(self.dialect):
                async with (
                    self._connection() as connection,
                    asyncio.timeout(STATEMENT_DEADLINE_SECONDS),
                ):
                    await connection.run_sync(self.dialect.check_server)
                    await connection.run_sync(schema.check_upgradable, self.tables)
                    is_current = await connection.run_sync(schema.is_current, self.tables)
                    check = schema.check_usable if is_current else schema.check_creatable
                    await connection.run_sync(check, self.tables)
        except DBAPIError as error:
            raise await self._lost(error) from error
        await self._check_release()
        return is_current

    async def peek(self, work: Callable[[Session], Awaitable[T]]) -> T:
        """Read after `probe`, without opening the store. Raises Unavailable."""
        try:
            return await self._attempt(work)
        except DBAPIError as error:
            raise Unavailable(cause_of(error)) from None

    async def _check_release(self) -> None:
        """Raise Misconfigured if a frozen node would keep its locks. It falls silent to see."""

        async def fall_silent(session: Session) -> None:
            await session.sql.rows(self.dialect.shorten_idle_timeout)
            if not self.dialect.begin:
                await session.sql.rows("START TRANSACTION")
            # The longer silence is for a proxy that ignores our timeout and has one of its own.
            for seconds in (1.5, IDLE_TIMEOUT_SECONDS + 2):
                await asyncio.sleep(seconds)
                await session.sql.rows("SELECT 1")
            raise Misconfigured(
                f"a silent transaction is not ended within {IDLE_TIMEOUT_SECONDS} s, so a frozen"
                " node would hold up its timers; connect directly, or give the proxy that limit"
                " (in ProxySQL, mysql-max_transaction_idle_time)"
            )

        try:
            if self.dialect.shorten_idle_timeout:
                await self._attempt(fall_silent)
        except DBAPIError as error:
            if self._fault(error) is not Fault.GONE:
                raise await self._lost(error) from error

    async def close(self) -> None:
        await self.dialect.engine.dispose()

    async def transact(
        self,
        work: Callable[[Session], Awaitable[T]],
        *,
        wait: bool = True,
        retry: bool = True,
        urgent: bool = False,
    ) -> T:
        """Run `work` and commit. With `retry`, it runs again from the start after a conflict.

        With `wait`, a locking read waits a second for a held row. `urgent` is for firing: it may
        use the connection that no other work can take.

        Raises Invalid if a row cannot be stored, and Contended if another transaction is in the
        way. After any other Unavailable, the commit may or may not have happened.
        """
        give_up_at = time.monotonic() + CONFLICT_DEADLINE_SECONDS * retry
        while True:
            # Work that queued behind `open` would have its times from a clock not yet checked.
            self._check_available()
            try:
                async with nullcontext() if urgent else self._shared, self._any:
                    self._check_available()
                    return await self._attempt(work, wait)
            except (DBAPIError, Misconfigured) as error:
                fault, cause = self._fault(error), cause_of(error)
                if fault is Fault.BAD_VALUE:
                    raise Invalid("", f"the database refuses it: {cause}") from None
                if fault in (Fault.REFUSED, Fault.GONE):
                    raise await self._lost(error) from error
                self.retries += 1
                if fault is Fault.LOCKED or time.monotonic() >= give_up_at:
                    if wait and (retry or fault is Fault.LOCKED):
                        log.warning("another transaction is in the way", cause=cause)
                    raise Contended(f"another transaction is in the way: {cause}") from None
                log.debug("transaction retried", cause=cause)
            await asyncio.sleep(random.uniform(0, 0.01))

    def _check_available(self) -> None:
        if self.problem:
            raise Unavailable(f"the database is unavailable: {self.problem}")

    async def _prepare(self) -> None:
        async with self._connection() as connection:
            async with asyncio.timeout(STATEMENT_DEADLINE_SECONDS):
                await connection.run_sync(self.dialect.check_server)
                is_current = await connection.run_sync(schema.is_current, self.tables)
                if is_current:
                    await connection.run_sync(schema.check_usable, self.tables)
                await connection.commit()
            if not is_current:  # No deadline: a large table takes its time.
                self.problem = "its tables are being made or migrated"
                await connection.run_sync(schema.upgrade, self.dialect, self.tables)

    async def _attempt(self, work: Callable[[Session], Awaitable[T]], wait: bool = True) -> T:
        # Straight from the pool: SQLAlchemy's Connection would add a tenth to the cost of a fire.
        pool = self.dialect.engine.pool
        try:
            async with asyncio.timeout(STATEMENT_DEADLINE_SECONDS):  # It may have to connect.
                pooled = await greenlet_spawn(pool.connect)
        except self.dialect.errors as error:
            raise DBAPIError(None, None, error) from error
        transaction = Transaction(
            pooled.driver_connection, self.dialect, self.tables, self._keep_finished_ms, wait
        )
        is_reusable = False
        try:
            result = await work(Session(transaction))
            await transaction.commit()
            is_reusable = True
            return result
        except Exception:
            with suppress(DBAPIError):
                await transaction.rollback()
                is_reusable = True
            raise
        finally:
            if transaction.slowest > STALL_SECONDS:
                self.stalled_at = time.monotonic()
            # In a pool that an outage has replaced, it would stay open beside the new ones.
            if is_reusable and self.dialect.engine.pool is pool:
                pooled.close()
            else:
                await greenlet_spawn(pooled.invalidate)

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[AsyncConnection]:
        """For the checks and migrations that SQLAlchemy runs itself."""
        async with asyncio.timeout(STATEMENT_DEADLINE_SECONDS):
            connection = await self.dialect.engine.connect()
        try:
            yield connection
        except asyncio.CancelledError:
            await connection.invalidate()
            raise
        finally:
            await connection.close()

    def set_problem(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.error("database unavailable", address=self.address, cause=problem)
        changed = bool(problem) != bool(self.problem)
        self.problem = problem
        if changed:
            for callback in self.on_change:
                callback()

    def _fault(self, error: Exception) -> Fault:
        return self.dialect.classify(getattr(error, "orig", None) or error)

    async def _lost(self, error: Exception) -> Unavailable:
        is_gone = self._fault(error) is Fault.GONE
        if not is_gone:
            self._rest_until = time.monotonic() + REST_SECONDS
        self.set_problem(cause_of(error))
        # The idle connections may be dead too. Replace the pool before closing them, or whoever
        # reconnects meanwhile would wait in the old one for a connection that never returns.
        stale = self.dialect.engine.pool
        await self.dialect.engine.dispose(close=False)
        await greenlet_spawn(stale.dispose)
        return (Disconnected if is_gone else Unavailable)(
            f"the database is unavailable: {cause_of(error)}"
        )
