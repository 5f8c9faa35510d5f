"""The tables. Times are epoch milliseconds."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Index,
    Integer,
    MetaData,
    SmallInteger,
    Table,
)

from .dialects.dialect import Dialect
from .dialects.types import Name, Record, RowKey, Serial, Text


class Tables:
    def __init__(self, prefix: str, dialect: Dialect) -> None:
        self.dialect = dialect
        self.metadata = MetaData(info={"dialect": dialect})
        self.prefix = prefix
        self.version = f"{prefix}_version"

        #: Rows lie in order of arrival, which fills pages and keeps those in use together.
        #: `lane` and `at`: see `timers.rows.Lane`. `attached` is 0 only if the timer has no rows in
        #: `tags` or `history`. With `long_bytes`, part of the record is in `long_records`.
        self.timers = self._table(
            "",
            Column("serial", Serial, primary_key=True, autoincrement=False),
            Column("id", Name, nullable=False),
            Column("lane", SmallInteger, nullable=False),
            Column("at", BigInteger, nullable=False),
            Column("short_record", Record, nullable=False),
            Column("attached", SmallInteger, nullable=False, server_default="0"),
            Column("long_bytes", Integer),
            Index(f"{prefix}_id", "id", unique=True),
            Index(f"{prefix}_turn", "lane", "at"),
        )
        #: Apart, because InnoDB reads the whole of each row that it locks, even unasked.
        self.long_records = self._table(
            "_long_records",
            Column("serial", Serial, primary_key=True, autoincrement=False),
            Column("record", Record, nullable=False),
        )
        #: A chunk of commands or fires. `first` numbers its first entry; `at` dates its newest.
        self.history = self._table(
            "_history",
            Column("id", Name, primary_key=True),
            Column("kind", SmallInteger, primary_key=True, autoincrement=False),
            Column("slot", SmallInteger, primary_key=True, autoincrement=False),
            Column("first", BigInteger, nullable=False),
            Column("at", BigInteger, nullable=False),
            Column("entries", Record, nullable=False),
        )
        #: Each column adds up to the number of timers in that state.
        self.counts = self._table(
            "_counts",
            Column("id", Serial, primary_key=True),
            *(
                Column(state, BigInteger, nullable=False)
                for state in ("scheduled", "paused", "done", "failed", "cancelled")
            ),
        )
        #: A `former` tag is one that the timer has lost, and whose late commands still reach it.
        self.tags = self._table(
            "_tags",
            Column("tag", Name, primary_key=True),
            Column("id", Name, primary_key=True),
            Column("former", SmallInteger, nullable=False, server_default="0"),
            sqlite_with_rowid=False,
        )
        #: The commands for a tag. While `pending`, timers after `reached` have yet to obey them.
        self.tag_orders = self._table(
            "_tag_orders",
            Column("tag", Name, primary_key=True),
            Column("pending", SmallInteger, nullable=False),
            Column("at", BigInteger, nullable=False),
            Column("reached", Name, nullable=False),
            Column("record", Record, nullable=False),
            Index(f"{prefix}_tag_orders_pending", "pending", "at"),
        )
        #: `job` is a `Job`. `line` stands for the route while the run waits to be leased, for the
        #: limit's key while it is leased, and is else 0. The columns from `node` to `error`,
        #: and those after `payload`, are copies to filter by.
        self.runs = self._table(
            "_runs",
            Column("id", Serial, primary_key=True),
            Column("timer_id", Name, nullable=False),
            Column("state", SmallInteger, nullable=False),
            Column("line", BigInteger, nullable=False),
            Column("at", BigInteger, nullable=False),
            Column("dated", BigInteger, nullable=False),
            Column("attempts", Integer, nullable=False),
            Column("size", Integer, nullable=False),
            Column("node", Name, nullable=False),
            Column("target", Text, nullable=False),
            Column("error", Text, nullable=False),
            Column("job", Record, nullable=False),
            Column("payload", Record, nullable=False),
            Column("limiter", BigInteger, nullable=False),
            Column("path", Text, nullable=False),
            Column("backfill", SmallInteger, nullable=False),
            Index(f"{prefix}_runs_line", "line", "at", "id", "size"),
            Index(f"{prefix}_runs_of_timer", "timer_id", "state", "dated", "id"),
            Index(f"{prefix}_runs_dated", "state", "dated", "id"),
            sqlite_autoincrement=True,
        )
        #: When to look at the runs of a `Route`. `placement` stands for its role and node, and
        #: `behind` for the route that it is queued behind, or is 0.
        self.run_wakeups = self._table(
            "_run_wakeups",
            Column("id", Serial, primary_key=True),
            Column("at", BigInteger, nullable=False),
            Column("placement", BigInteger, nullable=False),
            Column("route", Record, nullable=False),
            Column("behind", BigInteger, nullable=False),
            Index(f"{prefix}_run_wakeups_queue", "behind", "at", "placement"),
            sqlite_autoincrement=True,
        )
        #: A `Limiter`. `id` stands for the limit's key.
        self.run_limiters = self._table(
            "_run_limiters",
            Column("id", BigInteger, primary_key=True, autoincrement=False),
            Column("last_start_us", BigInteger, nullable=False),
            Column("held_until", BigInteger, nullable=False),
            Column("expires_at", BigInteger, nullable=False),
            Column("error", Text, nullable=False),
            Index(f"{prefix}_run_limiters_expiry", "expires_at"),
            Index(f"{prefix}_run_limiters_hold", "held_until"),
        )
        #: `record` is a `Selection`. `timer_id` is the timer that it waits for, or empty.
        self.run_bulk = self._table(
            "_run_bulk",
            Column("id", Serial, primary_key=True),
            Column("timer_id", Name, nullable=False),
            Column("at", BigInteger, nullable=False),
            Column("record", Record, nullable=False),
            Index(f"{prefix}_run_bulk_at", "at", "id"),
            Index(f"{prefix}_run_bulk_timer", "timer_id"),
        )
        #: `record` is a `Node`.
        self.nodes = self._table(
            "_nodes",
            Column("name", Name, primary_key=True),
            Column("seen_at", BigInteger, nullable=False),
            Column("record", Record, nullable=False),
        )
        #: Messages that were committed and have yet to reach nsqd.
        self.outbox = self._table(
            "_outbox",
            Column("id", Serial, primary_key=True),
            Column("messages", Record, nullable=False),
            Column("at", BigInteger, nullable=False, server_default="0"),
            Index(f"{prefix}_outbox_at", "at"),
        )
        #: Commands that could not be applied yet. `subject` is an id or a tag; `at`, the next try.
        self.parked = self._table(
            "_parked",
            Column("id", Serial, primary_key=True),
            Column("subject", Name, nullable=False),
            Column("by_tag", SmallInteger, nullable=False),
            Column("at", BigInteger, nullable=False),
            Column("record", Record, nullable=False),
            Index(f"{prefix}_parked_subject", "subject"),
            Index(f"{prefix}_parked_at", "at"),
        )
        #: One row for each watched column. `turn` counts the changes to its marks.
        self.watches = self._table(
            "_watches",
            Column("id", BigInteger, primary_key=True, autoincrement=False),
            Column("turn", BigInteger, nullable=False),
            Column("holder", Record),
            Column("held_until", BigInteger, nullable=False, server_default="0"),
            Column("recent", Record),
        )
        #: The date that a watched row has fired for. Key and date are in MessagePack.
        self.marks = self._table(
            "_marks",
            Column("watch", BigInteger, primary_key=True, autoincrement=False),
            Column("row_key", RowKey, primary_key=True),
            Column("fired_for", Name, nullable=False),
            sqlite_with_rowid=False,
        )

    def _table(self, suffix: str, *parts: Column[Any] | Index, **options: Any) -> Table:
        name = self.prefix + suffix
        return Table(name, self.metadata, *parts, mysql_engine="InnoDB", **options)
