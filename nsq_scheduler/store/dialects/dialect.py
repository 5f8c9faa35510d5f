"""What the store needs of a database and its driver."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from enum import Enum, auto
from typing import Any, ClassVar, TypeVar

from sqlalchemy import (
    ClauseElement,
    ColumnElement,
    Connection,
    Delete,
    Insert,
    MetaData,
    Select,
    Table,
    Update,
    and_,
    or_,
)
from sqlalchemy.ext.asyncio import AsyncEngine

from .literals import literal

#: After this long the server drops a silent client, and so frees a frozen node's locks.
IDLE_TIMEOUT_SECONDS = 10

Rows = Sequence[tuple[Any, ...]]
Query = Select[*tuple[Any, ...]]
Filtered = TypeVar("Filtered", Query, Update, Delete)


class Fault(Enum):
    """What an error from the driver means."""

    CONFLICT = auto()  # Another transaction was in the way for a moment. Trying again will do.
    LOCKED = auto()  # A lock was held for longer than we wait.
    BAD_VALUE = auto()  # One of the rows can never be stored.
    REFUSED = auto()  # The server is there and will not work: read-only, full, a table missing.
    GONE = auto()


class Dialect(ABC):
    engine: AsyncEngine
    #: Where the store is, without a password.
    address: str
    max_connections: int
    #: The most SQL that the server takes at once.
    max_statement_bytes = 1_000_000_000
    #: What the driver raises. Under uvloop, a write to a closed socket is a bare RuntimeError.
    errors: ClassVar[tuple[type[Exception], ...]]
    #: The statements that open a transaction.
    begin: ClassVar[tuple[str, ...]] = ()
    #: After a commit, these remove what it deleted from the database's own log.
    drop_copies: ClassVar[tuple[str, ...]] = ()
    #: Before an INSERT, makes it fail at once on a locked row, if the server can do that.
    insert_without_waiting = ""
    #: Reads the database's clock, if it has one of its own.
    time_us_query: ClassVar[str] = ""
    #: Has the server drop this connection after a second of silence, if it drops any.
    shorten_idle_timeout: ClassVar[str] = ""
    #: Whether a migration commits as it goes. If not, it is one transaction.
    commits_ddl: ClassVar[bool] = False
    #: The numbers of rows that `insert_prepared` takes, largest first.
    prepared_rows: ClassVar[tuple[int, ...]] = ()
    #: Fills a slot.
    literal = staticmethod(literal)

    @abstractmethod
    async def execute(self, driver_connection: Any, statements: list[str]) -> list[Rows]:
        """Run the statements in one round trip, up to the first error. Returns the rows of each."""

    @abstractmethod
    def classify(self, error: BaseException) -> Fault: ...

    @abstractmethod
    def migration_lock(self, connection: Connection, name: str) -> AbstractContextManager[None]: ...

    @abstractmethod
    def compile(self, statement: ClauseElement) -> str:
        """Its SQL, with `{name}` for each slot."""

    @abstractmethod
    def through(self, statement: Filtered, table: Table, index: str) -> Filtered:
        """Keep the planner to the index of this name, or with none to the primary key."""

    @abstractmethod
    def insert_rows(
        self, table: Table, columns: Sequence[str], update: Sequence[str], ignore: bool
    ) -> Insert:
        """An INSERT of the slot `rows`. See `Transaction.insert`."""

    @abstractmethod
    def delete_rows(self, table: Table) -> Delete:
        """It touches, and locks, only the rows whose primary keys are in the slot `rows`."""

    async def insert_prepared(self, driver_connection: Any, text: str, rows: Rows) -> bool:
        """Run an INSERT whose rows are sent apart from its text. False if the server will not."""
        raise NotImplementedError

    async def check_new(  # noqa: B027
        self, count: int, lock_existing: Callable[[], Awaitable[Rows]]
    ) -> None:
        """Before an INSERT of `count` timers. `lock_existing` fails at once on a locked row."""

    def row_address(self) -> tuple[ColumnElement[str], ...]:
        """A column by which a locked row is found faster than by its key, if there is one."""
        return ()

    def at_row_addresses(self) -> ColumnElement[bool]:
        """Finds the rows whose addresses are in the slot `addresses`, with spaces between."""
        raise NotImplementedError

    def is_after(self, columns: Sequence[Any], values: Sequence[Any]) -> ColumnElement[bool]:
        """Compares two pairs, in the form that lets an index be read from that place."""
        (first, second), (low, tie) = columns, values
        return and_(first >= low, or_(first > low, and_(first == low, second > tie)))

    def lock(self, row: Query, shared: bool) -> Query:
        """Takes the lock that this one row of its table stands for, first come, first served."""
        return row.with_for_update(read=shared)

    def create_tables(self, connection: Connection, metadata: MetaData) -> bool:
        """Make a new store's tables as they are today. False leaves that to the migrations."""
        return False

    def read_without_waiting(self, statement: str) -> str:
        """If it is a locking read, make it fail at once on a locked row."""
        return statement

    def check_server(self, connection: Connection) -> None:  # noqa: B027
        """Raise Misconfigured if the server cannot keep our guarantees."""

    def abort(self, driver_connection: Any) -> None:  # noqa: B027
        """Make a statement that hangs fail now."""
