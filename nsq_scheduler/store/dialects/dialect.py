"""What the store needs of a database and its driver."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from enum import Enum, auto
from typing import Any, ClassVar

from sqlalchemy import Connection
from sqlalchemy.ext.asyncio import AsyncEngine

Rows = Sequence[tuple[Any, ...]]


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
    #: Before an INSERT, makes it fail at once on a locked row. None if the server cannot do that.
    insert_without_waiting: str | None = ""
    #: Reads the database's clock, if it has one of its own.
    time_us_query: ClassVar[str] = ""

    @abstractmethod
    async def execute(self, driver_connection: Any, statements: list[str]) -> list[Rows]:
        """Run the statements in one round trip, up to the first error. Returns the rows of each."""

    @abstractmethod
    def classify(self, error: BaseException) -> Fault: ...

    @abstractmethod
    def migration_lock(self, connection: Connection, name: str) -> AbstractContextManager[None]: ...

    def read_without_waiting(self, statement: str) -> str:
        """If it is a locking read, make it fail at once on a locked row."""
        return statement

    def check_server(self, connection: Connection) -> None:  # noqa: B027
        """Raise Misconfigured if the server cannot keep our guarantees."""

    def abort(self, driver_connection: Any) -> None:  # noqa: B027
        """Make a statement that hangs fail now."""
