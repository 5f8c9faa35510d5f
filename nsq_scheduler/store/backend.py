"""What differs between MySQL and SQLite."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

from sqlalchemy import Connection
from sqlalchemy.ext.asyncio import AsyncEngine

Rows = Sequence[tuple[Any, ...]]


class Backend(ABC):
    engine: AsyncEngine
    #: Where the store is, without a password.
    address: str
    max_connections: int
    driver_error: ClassVar[type[Exception]]

    # Fragments of SQL.
    for_update: ClassVar[str]
    skip_locked: ClassVar[str]
    by_primary_key: ClassVar[str]
    ordered_join: ClassVar[str]
    insert_ignore: ClassVar[str]

    @abstractmethod
    async def send(self, driver_connection: Any, statements: list[str]) -> Awaitable[Rows]:
        """Start the statements. Await the result, the last one's rows, before sending more."""

    @abstractmethod
    def by_index(self, name: str) -> str:
        """What follows a table's name so that it is read through this index."""

    @abstractmethod
    def upsert_clause(self, columns: Sequence[str]) -> str:
        """What follows an INSERT so that it updates these columns of a row that exists."""

    @abstractmethod
    def delete_by_key(self, table: str, key: Sequence[str], values: str) -> str:
        """A DELETE that touches, and locks, only the rows with these primary keys."""

    @abstractmethod
    def is_contention(self, error: BaseException) -> bool:
        """Whether another transaction was in the way, so that trying again will do."""

    @abstractmethod
    def migration_lock(self, connection: Connection, name: str) -> AbstractContextManager[None]: ...

    @abstractmethod
    def time_ns(self, connection: Connection) -> int:
        """The database's clock."""

    def check_server(self, connection: Connection) -> None:  # noqa: B027
        """Raise Misconfigured if the server cannot keep our guarantees."""

    def abort(self, driver_connection: Any) -> None:  # noqa: B027
        """Make a statement that hangs fail now."""
