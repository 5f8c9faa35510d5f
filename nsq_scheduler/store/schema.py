"""Brings the tables up to date, safely when several daemons start together."""

from pathlib import Path

from sqlalchemy import (
    Column,
    Connection,
    Integer,
    MetaData,
    Table,
    column,
    false,
    inspect,
    select,
    table,
    update,
)
from sqlalchemy.schema import DropTable

from ..errors import Misconfigured
from .dialects.dialect import Dialect
from .tables import Tables

#: The newest migration. Comparing with it spares most start-ups the import of Alembic.
REVISION = "0003"


def unfinished(revision: str) -> str:
    """What stands for the revision while its migration is under way, or after it was cut short."""
    return f"{revision}-unfinished"


def is_current(connection: Connection, tables: Tables) -> bool:
    return _revision(connection, tables) == REVISION


def upgrade(connection: Connection, dialect: Dialect, tables: Tables) -> None:
    with dialect.migration_lock(connection, tables.prefix):
        _migrate(connection, dialect, tables)
    connection.commit()


def _revision(connection: Connection, tables: Tables) -> str | None:
    if not inspect(connection).has_table(tables.version):
        return None
    if "version_num" not in {c["name"] for c in inspect(connection).get_columns(tables.version)}:
        raise _foreign(tables.version)
    return connection.scalar(select(column("version_num")).select_from(table(tables.version)))


def check_upgradable(connection: Connection, tables: Tables) -> None:
    """Raise Misconfigured if the tables are someone else's, or a later version's."""
    inspector = inspect(connection)
    if not inspector.has_table(tables.version):  # Alembic creates this one first.
        for name in tables.metadata.tables:
            if inspector.has_table(name):
                raise _foreign(name)
    revision = _revision(connection, tables)
    if revision is not None and revision > unfinished(REVISION):
        raise Misconfigured(
            f"the tables are at revision {revision}, and this version knows only up to {REVISION}; "
            "upgrade nsq-scheduler"
        )


def check_usable(connection: Connection, tables: Tables) -> None:
    """Fail if a table is missing, or may not be read and written. It changes no row."""
    for each in tables.metadata.tables.values():
        connection.execute(each.insert().from_select(list(each.c), each.select().where(false())))
        connection.execute(each.update().where(false()).values({c: c for c in each.c}))
        connection.execute(each.delete().where(false()))


def check_creatable(connection: Connection, tables: Tables) -> None:
    """Fail if this account could not migrate."""
    trial = Table(f"{tables.prefix}_trial", MetaData(), Column("id", Integer, primary_key=True))
    # First, so that an account which may create and not drop leaves nothing behind.
    connection.execute(DropTable(trial, if_exists=True))
    trial.create(connection)
    trial.drop(connection)


def _migrate(connection: Connection, dialect: Dialect, tables: Tables) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    check_upgradable(connection, tables)
    config = Config()
    scripts = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", scripts.replace("%", "%%"))
    for script in ScriptDirectory.from_config(config).walk_revisions():
        if _revision(connection, tables) == unfinished(script.revision):
            # For Alembic to see. The migration puts the mark back before it commits anything.
            version = table(tables.version, column("version_num"))
            connection.execute(update(version).values(version_num=script.down_revision))
    config.attributes.update(
        connection=connection, prefix=tables.prefix, version_table=tables.version, dialect=dialect
    )
    if _revision(connection, tables) is None and dialect.create_tables(connection, tables.metadata):
        command.stamp(config, "head")
    else:
        command.upgrade(config, "head")


def _foreign(name: str) -> Misconfigured:
    return Misconfigured(f"SQL_TABLE: the table {name!r} exists and is not ours; choose another")
