"""All that the rest of the program can do in one transaction, in the model's words."""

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


class Session:
    def __init__(self, tx: Transaction, keep_finished_ms: int) -> None:
        #: For the store's own modules and tests.
        self.sql = tx
        self.history = History(tx, keep_finished_ms)
        self.counts = Counts(tx)
        self.timers = Timers(tx, self.history)
        self.purge = Purge(tx, self.history)
        self.search = Search(tx)
        self.may_have_fired = MayHaveFired(tx)
        self.tags = Tags(tx)
        self.runs = Runs(tx)
        self.lines = Lines(tx)
        self.limiters = Limiters(tx)
        self.run_bulk = BulkBatches(tx)
        self.run_search = RunSearch(tx)
        self.erasure = Erasure(tx)
        self.nodes = Nodes(tx)
        self.outbox = Outbox(tx)
        self.parked = Parked(tx)
        self.marks = Marks(tx)

    def leave_no_copies(self) -> None:
        """Have the database drop its own copies of what this transaction deletes, if it can."""
        self.sql.after_commit = self.sql.dialect.drop_copies

    async def flush(self) -> None:
        """Wait until the writes so far have been done."""
        await self.sql.flush()

    async def time_ns(self) -> int | None:
        """The database's clock, if it has one of its own."""
        return await self.sql.time_ns()
