"""A user's database. Its connections block, so they are used from threads.

A setting lasts for one transaction, never for a session: a pooler such as PgBouncer lends the
same server connection to the user's own application as soon as our transaction has ended.
"""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Literal

from sqlalchemy import URL, Engine, NullPool

from ...errors import SchedulerError

#: For connecting, and for each of our own statements.
DEADLINE_SECONDS = 10

#: What a column holds: wall times, times in UTC, epoch numbers, text, or (SQLite) any of them.
Kind = Literal["wall", "utc", "number", "text", "any"]
#: A value that `where` asks for.
Wanted = str | bool | int | float
#: What a connection is for: see the methods of `UserDatabase`.
Use = Literal["reader", "writer", "poller", "models"]
#: The server ends a transaction that is silent for this long, and so frees a frozen node's locks.
#: A writer's is short, since every timer waits for the rows of a command table.
IDLE_TIMEOUT_SECONDS: dict[Use, int] = {"reader": DEADLINE_SECONDS, "writer": 3}


class Unreadable(SchedulerError):
    """The user's table cannot be read now."""


class UserDatabase(ABC):
    """A subclass holds all that is particular to one server."""

    #: Each column's name and declared type, for the table :table in :schema.
    columns_query: ClassVar[str]
    #: A cheap query whose answer changes when that table may have changed.
    change_hint_query: ClassVar[str]
    names_ignore_case: ClassVar[bool] = True

    def __init__(self, url: URL) -> None:
        self._url = url
        #: Without host, account or directory, so that it is the same on every node.
        self.name = Path(url.database or "").name
        place = ":".join(str(part) for part in (url.host, url.port) if part)
        self.address = "/".join(filter(None, (place, url.database)))

    def reader(self) -> Engine:
        """One connection that cannot write, and gives dates as text."""
        return self._engine("reader", pool_size=1, max_overflow=0, pool_pre_ping=True)

    def writer(self) -> Engine:
        """Connections with a reader's deadlines, which lock only the rows that they take."""
        return self._engine("writer", pool_size=1, max_overflow=1, pool_pre_ping=True)

    def poller(self) -> Engine:
        """One connection on which a query is a single round trip: no transaction, no settings."""
        alone = {"isolation_level": "AUTOCOMMIT", "skip_autocommit_rollback": True}
        return self._engine("poller", pool_size=1, max_overflow=0, **alone)

    def for_models(self) -> Engine:
        """Ordinary connections, for a user's own code."""
        return self._engine("models", poolclass=NullPool)

    @abstractmethod
    def kind_of(self, declared: str) -> Kind | None:
        """None for a type that holds no date."""

    def operand(self, value: Wanted, declared: str) -> object:
        """What to bind, to compare a column with a value. Raises ValueError if they cannot be."""
        return value

    def date_bound(self, value: object, declared: str) -> object:
        """What to bind, to compare a date column with one end of a span."""
        return value

    @abstractmethod
    def _engine(self, use: Use, **options: Any) -> Engine: ...
