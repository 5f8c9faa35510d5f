"""All that the rest of the program can do in one transaction, in the model's words."""

from .listing import Listing
from .nodes import Nodes
from .outbox import Outbox
from .runs import Runs
from .tags import Tags
from .timer_writes import Timers
from .transaction import Transaction
from .watch.marks import Marks


class Session:
    def __init__(self, tx: Transaction) -> None:
        #: For the store's own modules and tests.
        self.sql = tx
        self.timers = Timers(tx)
        self.tags = Tags(tx)
        self.runs = Runs(tx)
        self.nodes = Nodes(tx)
        self.outbox = Outbox(tx)
        self.marks = Marks(tx)
        self.listing = Listing(tx)

    async def send(self) -> None:
        """Set the database to work on the writes so far, without waiting for it to finish."""
        await self.sql.send()

    async def flush(self) -> None:
        """Wait until the writes so far have been done."""
        await self.sql.flush()

    async def time_ns(self) -> int:
        """The database's clock."""
        return await self.sql.time_ns()
