"""Compact records with history, parked commands, and limits on runs."""

import sqlalchemy as sa

from nsq_scheduler.store.migrations.changes import NAME, RECORD, SERIAL, Changes
from nsq_scheduler.store.migrations.runs_0002 import move_runs
from nsq_scheduler.store.migrations.timers_0002 import upgrade_timers

revision = "0002"
down_revision = "0001"


def upgrade(prefix: str) -> None:
    changes = Changes(prefix)
    with changes.alone(revision, down_revision):
        move_runs(changes)
        upgrade_timers(changes)
        former = sa.Column("former", sa.SmallInteger, nullable=False, server_default="0")
        changes.add_column("_tags", former)
        _parked_commands(changes)
        _outbox(changes)
        _watches(changes)
        changes.drop_column("_nodes", "caught_up_to")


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
