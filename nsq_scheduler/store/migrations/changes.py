"""What a migration does to tables. Each change may be asked for again after a crash.

MySQL commits every DDL statement, so a migration that is cut short there starts again from the top
and passes over what is done. Elsewhere it is one transaction.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
import sqlalchemy as sa
import structlog
from alembic import context, op
from sqlalchemy.dialects.mysql import LONGBLOB

from ...errors import Misconfigured
from ..dialects.dialect import Dialect
from ..schema import unfinished
from ..statements import Cells, insert_text

log = structlog.get_logger()

NAME = sa.LargeBinary().with_variant(sa.VARBINARY(800), "mysql")
TEXT = sa.LargeBinary().with_variant(sa.VARBINARY(4000), "mysql")
RECORD = sa.LargeBinary().with_variant(LONGBLOB(), "mysql")
SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

PAGE_ROWS = 2000
#: As hex, a page and one more record stay under the smallest `max_allowed_packet` that we accept.
PAGE_BYTES = 512 * 1024
REPORT_EVERY_SECONDS = 2
#: An older daemon that has not said goodbye counts as live this long after a heartbeat.
LIVE_FOR_MS = 7000


class _Heartbeat(msgspec.Struct):
    stopped: bool = False


class Changes:
    """Tables and indexes are named by what follows the prefix."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.connection = op.get_bind()
        self.dialect = self.connection.dialect.name
        self._dialect: Dialect = context.config.attributes["dialect"]

    @contextmanager
    def alone(self, revision: str, down_revision: str) -> Iterator[None]:
        """Refuse while an older daemon is live, and keep one from starting meanwhile."""
        self._refuse_while_a_daemon_is_live()
        version = sa.update(self.table("_version"))
        self.connection.execute(version.values(version_num=unfinished(revision)))
        self.commit()
        yield
        # Alembic moves it on from there in the same transaction.
        self.connection.execute(version.values(version_num=down_revision))

    def table(self, suffix: str) -> sa.Table:
        """As it now stands."""
        return sa.Table(self.prefix + suffix, sa.MetaData(), autoload_with=self.connection)

    def has_table(self, suffix: str) -> bool:
        return sa.inspect(self.connection).has_table(self.prefix + suffix)

    def has_column(self, suffix: str, name: str) -> bool:
        columns = sa.inspect(self.connection).get_columns(self.prefix + suffix)
        return any(column["name"] == name for column in columns)

    def create_table(self, suffix: str, *columns: sa.Column[Any], **options: Any) -> None:
        if not self.has_table(suffix):
            op.create_table(self.prefix + suffix, *columns, mysql_engine="InnoDB", **options)

    def rename_table(self, suffix: str, new_suffix: str) -> None:
        op.rename_table(self.prefix + suffix, self.prefix + new_suffix)

    def drop_table(self, suffix: str) -> None:
        op.drop_table(self.prefix + suffix, if_exists=True)

    def add_column(self, suffix: str, column: sa.Column[Any]) -> None:
        if not self.has_column(suffix, column.name):
            op.add_column(self.prefix + suffix, column)

    def drop_column(self, suffix: str, name: str) -> None:
        if self.has_column(suffix, name):
            op.drop_column(self.prefix + suffix, name)

    def create_index(self, suffix: str, name: str, *columns: str, unique: bool = False) -> None:
        table, name = self.prefix + suffix, f"{self.prefix}{suffix}_{name}"
        if not sa.inspect(self.connection).has_index(table, name):
            op.create_index(name, table, list(columns), unique=unique)

    def drop_index(self, suffix: str, name: str) -> None:
        table, name = self.prefix + suffix, f"{self.prefix}{suffix}_{name}"
        if sa.inspect(self.connection).has_index(table, name):
            op.drop_index(name, table)

    def commit(self) -> None:
        # Elsewhere the transaction's lock is what keeps other daemons out.
        if self._dialect.commits_ddl:
            self.connection.commit()

    def pages(
        self,
        what: str,
        query: sa.Select[*tuple[Any, ...]],
        key: sa.Column[Any],
        record: sa.Column[Any],
    ) -> Iterator[Sequence[Any]]:
        """The query's rows in order of key, a bounded page at a time, with a commit after each.

        `record` is the column that may be large. Progress is logged under `what`.
        """
        run = self.connection.execute
        total = run(query.with_only_columns(sa.func.count()).select_from(key.table)).scalar_one()
        sizes = query.with_only_columns(key, sa.func.length(record)).order_by(key).limit(PAGE_ROWS)
        done, reported_at = 0, time.monotonic()
        found = run(sizes).all()
        while found:
            for first, last in _spans(found):
                page = run(query.where(key.between(first, last)).order_by(key)).all()
                yield page
                self.commit()
                done += len(page)
                if done == total or time.monotonic() - reported_at > REPORT_EVERY_SECONDS:
                    reported_at = time.monotonic()
                    log.info("migrating", rows=what, done=done, total=total)
            found = run(sizes.where(key > found[-1][0])).all()

    def write(
        self,
        table: sa.Table,
        columns: Sequence[str],
        rows: Sequence[Cells],
        update: Sequence[str] = (),
    ) -> None:
        """Insert one page's rows. Those that exist have the `update` columns set."""
        if rows:
            text = insert_text(table, self._dialect, tuple(columns), tuple(update), False)
            self.connection.exec_driver_sql(text.format(rows=self._dialect.literal(rows)))

    def _refuse_while_a_daemon_is_live(self) -> None:
        nodes, run = self.table("_nodes"), self.connection.execute
        now = int(time.time() * 1000)
        if clock := self._dialect.time_us_query:
            now = run(sa.text(clock)).scalar_one() // 1000
        recent = nodes.c.seen_at.between(now - LIVE_FOR_MS, now + LIVE_FOR_MS)
        live = ", ".join(
            name.decode()
            for name, record in run(sa.select(nodes.c.name, nodes.c.record).where(recent))
            if not msgspec.msgpack.decode(record, type=_Heartbeat).stopped
        )
        if live:
            raise Misconfigured(
                f"the tables must be migrated, and an older version is using them on {live};"
                f" stop it first (a killed daemon counts for {LIVE_FOR_MS // 1000} s)"
            )


def _spans(sizes: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    """The first and last key of each span that fits in a page."""
    first, total = 0, 0
    for place, (_, size) in enumerate(sizes):
        if place > first and total + size > PAGE_BYTES:
            yield sizes[first][0], sizes[place - 1][0]
            first, total = place, 0
        total += size
    yield sizes[first][0], sizes[-1][0]
