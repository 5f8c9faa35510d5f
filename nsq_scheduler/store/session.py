"""All that the rest of the program can do in one transaction, in the model's words."""

from collections.abc import Callable
from typing import Generic, TypeVar

from .erasure import Erasure
from .nodes import Nodes
from .outbox import Outbox
from .parked import Parked
from .runs.bulk import BulkBatches
from .runs.limiters import Limiters
from .runs.lines import Lines
from .runs.rows import Runs
from .runs.search import RunSearch
from .tags import Tags
from .timers.counts import Counts
from .timers.history import History
from .timers.purge import Purge
from .timers.replay import MayHaveFired
from .timers.search import Search
from .timers.writes import Timers
from .transaction import Transaction
from .watch.marks import Marks

T = TypeVar("T")


class _Part(Generic[T]):
    """Makes its part of a session only if it is asked for, since most transactions need few."""

    def __init__(self, make: Callable[[Transaction], T]) -> None:
        self._make = make

    def __get__(self, session: "Session", owner: type) -> T:
        return self._make(session.sql)


class Session:
    history = _Part(History)
    counts = _Part(Counts)
    timers = _Part(Timers)
    purge = _Part(Purge)
    search = _Part(Search)
    may_have_fired = _Part(MayHaveFired)
    tags = _Part(Tags)
    runs = _Part(Runs)
    lines = _Part(Lines)
    limiters = _Part(Limiters)
    run_bulk = _Part(BulkBatches)
    run_search = _Part(RunSearch)
    erasure = _Part(Erasure)
    nodes = _Part(Nodes)
    outbox = _Part(Outbox)
    parked = _Part(Parked)
    marks = _Part(Marks)

    def __init__(self, tx: Transaction) -> None:
        #: For the store's own modules and tests.
        self.sql = tx

    def leave_no_copies(self) -> None:
        """Have the database drop its own copies of what this transaction deletes, if it can."""
        self.sql.after_commit = self.sql.dialect.drop_copies

    async def flush(self) -> None:
        """Wait until the writes so far have been done."""
        await self.sql.flush()

    async def time_ns(self) -> int | None:
        """The database's clock, if it has one of its own."""
        return await self.sql.time_ns()
