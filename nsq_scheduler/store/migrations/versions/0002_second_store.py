"""Compact records with history, parked commands, and limits on runs."""

import time

import msgspec
import sqlalchemy as sa

from nsq_scheduler.errors import Misconfigured
from nsq_scheduler.store.migrations.changes import NAME, RECORD, SERIAL, Changes
from nsq_scheduler.store.migrations.runs_0002 import move_runs
from nsq_scheduler.store.migrations.timers_0002 import upgrade_timers
from nsq_scheduler.store.schema import unfinished

revision = "0002"
down_revision = "0001"

#: A daemon of revision 0001 that has not said goodbye counts as live this long after a heartbeat.
_LIVE_FOR_MS = 7000


def upgrade(prefix: str) -> None:
    changes = Changes(prefix)
    version = changes.table("_version")
    # Older daemons refuse to start on a half-changed store once it bears this mark.
    mark = sa.update(version).values(version_num=unfinished(revision))
    _refuse_while_a_daemon_is_live(changes)
    changes.connection.execute(mark)
    changes.commit()

    move_runs(changes)
    upgrade_timers(changes)
    former = sa.Column("former", sa.SmallInteger, nullable=False, server_default="0")
    changes.add_column("_tags", former)
    _parked_commands(changes)
    _outbox(changes)
    _watches(changes)
    changes.drop_column("_nodes", "caught_up_to")

    # Alembic moves it on from there in the same transaction.
    changes.connection.execute(sa.update(version).values(version_num=down_revision))


class _Heartbeat(msgspec.Struct):
    stopped: bool = False


def _refuse_while_a_daemon_is_live(changes: Changes) -> None:
    nodes, run = changes.table("_nodes"), changes.connection.execute
    now = int(time.time() * 1000)
    if changes.dialect == "mysql":
        clock = "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000"
        now = run(sa.text(clock)).scalar_one()
    recent = nodes.c.seen_at.between(now - _LIVE_FOR_MS, now + _LIVE_FOR_MS)
    live = [
        name.decode()
        for name, record in run(sa.select(nodes.c.name, nodes.c.record).where(recent))
        if not msgspec.msgpack.decode(record, type=_Heartbeat).stopped
    ]
    if live:
        raise Misconfigured(
            f"the tables must be migrated, and an older version is using them on {', '.join(live)};"
            f" stop it first (a killed daemon counts for {_LIVE_FOR_MS // 1000} s)"
        )


def _parked_commands(changes: Changes) -> None:
    changes.create_table(
        "_parked",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("subject", NAME, nullable=False),
        sa.Column("by_tag", sa.SmallInteger, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("record", RECORD, nullable=False),
    )
    changes.create_index("_parked", "subject", "subject")
    changes.create_index("_parked", "at", "at")


def _outbox(changes: Changes) -> None:
    changes.add_column(
        "_outbox", sa.Column("at", sa.BigInteger, nullable=False, server_default="0")
    )
    changes.create_index("_outbox", "at", "at")


def _watches(changes: Changes) -> None:
    changes.add_column("_watches", sa.Column("holder", RECORD))
    held_until = sa.Column("held_until", sa.BigInteger, nullable=False, server_default="0")
    changes.add_column("_watches", held_until)
    changes.add_column("_watches", sa.Column("recent", RECORD))
