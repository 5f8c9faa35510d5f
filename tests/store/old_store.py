"""A store as an earlier revision left it."""

from pathlib import Path

from alembic import command
from alembic.config import Config

from nsq_scheduler.settings import Settings
from nsq_scheduler.store import schema
from nsq_scheduler.store.connect import dialect_for

DUMPS = Path(__file__).with_name("dumps")
WRITTEN_AT = "2027-01-14T10:00:01Z"


def _load(connection, dialect, dump):
    """Make the tables as they were at the dump's revision, and fill them."""
    config = Config()
    config.set_main_option("script_location", str(Path(schema.__file__).with_name("migrations")))
    config.attributes.update(
        connection=connection,
        prefix="scheduler",
        version_table="scheduler_version",
        dialect=dialect,
    )
    command.upgrade(config, dump.partition("-")[0])
    for line in (DUMPS / f"{dump}.sql").read_text(encoding="utf-8").splitlines():
        if line.startswith("INSERT"):
            # The migrations make a few rows too.
            connection.exec_driver_sql(line.replace("INSERT", "REPLACE", 1))
    connection.commit()


async def load(url, *more, dump="0001"):
    """The name of a dump begins with its revision. `more` are statements to run afterwards."""
    dialect = dialect_for(Settings(sql_url=url))
    engine = dialect.engine
    async with engine.connect() as connection:
        await connection.run_sync(_load, dialect, dump)
        for statement in more:
            await connection.exec_driver_sql(statement)
        await connection.commit()
    await engine.dispose()
