"""Queues of lines, holds with their cause, and paths and backfills on runs."""

from nsq_scheduler.store.migrations.changes import Changes
from nsq_scheduler.store.migrations.runs_0003 import upgrade_runs

revision = "0003"
down_revision = "0002"


def upgrade(prefix: str) -> None:
    changes = Changes(prefix)
    with changes.alone(revision, down_revision):
        upgrade_runs(changes)
