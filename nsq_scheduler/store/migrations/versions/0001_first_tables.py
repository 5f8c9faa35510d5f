"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGBLOB

revision = "0001"
down_revision = None


def upgrade(prefix: str) -> None:
    metadata = sa.MetaData()
    serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    record = sa.LargeBinary().with_variant(LONGBLOB(), "mysql")
    name, route = (sa.VARBINARY(n).with_variant(sa.LargeBinary(), "sqlite") for n in (800, 2500))
    small, time = sa.SmallInteger(), sa.BigInteger()

    def table(suffix: str, key: dict[str, Any], rest: dict[str, Any], **options: Any) -> sa.Table:
        columns = [
            sa.Column(column, kind, primary_key=True, autoincrement=kind is serial)
            for column, kind in key.items()
        ]
        columns += [
            sa.Column(column, kind, nullable=column == "caught_up_to")
            for column, kind in rest.items()
        ]
        return sa.Table(prefix + suffix, metadata, *columns, mysql_engine="InnoDB", **options)

    table("", {"id": name}, {"lane": small, "at": time, "record": record})
    table(
        "_queue",
        {"lane": small, "at": time, "id": name},
        {"fired_at": time},
        sqlite_with_rowid=False,
    )
    table("_tags", {"tag": name, "id": name}, {}, sqlite_with_rowid=False)
    orders = table(
        "_tag_orders",
        {"tag": name},
        {"pending": small, "at": time, "reached": name, "record": record},
    )
    sa.Index(f"{orders.name}_pending", orders.c.pending, orders.c.at)
    runs = table(
        "_runs",
        {"id": serial},
        {
            "timer_id": name,
            "state": small,
            "route": route,
            "at": time,
            "attempts": sa.Integer(),
            "job": record,
        },
        sqlite_autoincrement=True,
    )
    sa.Index(f"{runs.name}_turn", runs.c.state, runs.c.route, runs.c.at)
    sa.Index(f"{runs.name}_timer", runs.c.timer_id, runs.c.state, runs.c.id)
    sa.Index(f"{runs.name}_newest", runs.c.state, runs.c.id)
    table("_nodes", {"name": name}, {"seen_at": time, "caught_up_to": time, "record": record})
    table("_outbox", {"id": serial}, {"messages": record})
    table("_watches", {"id": time}, {"turn": time})
    table("_marks", {"watch": time, "row_key": route}, {"fired_for": name}, sqlite_with_rowid=False)

    # MySQL commits each DDL statement, so a run that was cut short must be able to continue.
    connection = op.get_bind()
    for made in metadata.tables.values():
        made.create(connection, checkfirst=True)
        for index in made.indexes:
            index.create(connection, checkfirst=True)
    # The row with the empty tag is the lock that orders commands by tag against other work.
    if connection.scalar(sa.select(sa.func.count()).select_from(orders)) == 0:
        gate = {"tag": b"", "pending": 0, "at": 0, "reached": b"", "record": b""}
        connection.execute(orders.insert().values(gate))
