"""Migrations: together, cut short, on tables that are not ours, and adding up."""

from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from nsq_scheduler.settings import Settings
from nsq_scheduler.store import schema
from nsq_scheduler.store.store import Store
from tests.support.service import Service

from .tools import PATIENCE, assert_works, refusal, store_url, through


@pytest.fixture(autouse=True)
def leave_new_stores_to_the_daemons(monkeypatch):
    monkeypatch.setattr(Service, "makes_tables", False)


def execute(url, *statements):
    """Returns the rows of the last statement, and the names of the tables."""
    engine = sa.create_engine(url.replace("mysql:", "mysql+pymysql:"), poolclass=sa.NullPool)
    with engine.begin() as connection:
        result = [connection.exec_driver_sql(statement) for statement in statements][-1]
        return result.returns_rows and result.all(), sa.inspect(connection).get_table_names()


def test_daemons_that_start_together_migrate_together(service):
    daemons = [service.daemon(wait=False) for _ in range(3)]
    for daemon in daemons:
        daemon.wait_ready()
        assert "database unavailable" not in daemon.log
    assert_works(service)


def test_a_migration_that_was_cut_short_continues(server_service, database_proxy):
    service, url = server_service, store_url(server_service)
    database_proxy.stall()
    victim = service.daemon(wait=False, SQL_URL=through(database_proxy, url))
    database_proxy.on(b"CREATE INDEX", victim.kill)
    database_proxy.heal()
    assert victim.wait(PATIENCE) < 0
    if url.startswith("mysql"):
        assert execute(url, "SELECT * FROM scheduler_version")[0] == []
    else:
        assert execute(url, "SELECT 1")[1] == []
    service.daemon()
    assert service.statuses({"type": "cancel", "tag": "any"}) == ["not_found"]
    assert_works(service)


def test_a_table_that_is_not_ours_is_refused_untouched(service):
    url = store_url(service)
    execute(url, "CREATE TABLE scheduler (job INT)", "INSERT INTO scheduler VALUES (7)")
    assert "SQL_TABLE: the table 'scheduler' exists" in refusal(service.daemon(wait=False))
    assert execute(url, "SELECT * FROM scheduler") == ([(7,)], ["scheduler"])


def test_tables_of_a_newer_version_are_refused(service):
    execute(
        store_url(service),
        "CREATE TABLE scheduler_version (version_num VARCHAR(32) PRIMARY KEY)",
        "INSERT INTO scheduler_version VALUES ('9999')",
    )
    line = refusal(service.daemon(wait=False))
    assert "revision 9999" in line and "upgrade nsq-scheduler" in line


@pytest.mark.not_on_postgres  # There the tables are made from their declaration.
@pytest.mark.parametrize("prefix", ["scheduler", "x" * 40])
async def test_the_migrations_add_up_to_the_declared_tables(sql_url, prefix):
    database = Store(Settings(sql_url=sql_url, sql_table=prefix))
    tables = database.tables

    def compare(connection):
        context = MigrationContext.configure(connection, opts={"version_table": tables.version})
        assert compare_metadata(context, tables.metadata) == []
        for name, table in tables.metadata.tables.items():  # Alembic does not compare these.
            key = sa.inspect(connection).get_pk_constraint(name)["constrained_columns"]
            assert key == table.primary_key.columns.keys()

    try:
        await database.open()
        async with database.dialect.engine.connect() as connection:
            await connection.run_sync(compare)
    finally:
        await database.close()


def test_the_known_revision_is_the_newest_migration():
    scripts = ScriptDirectory(Path(schema.__file__).with_name("migrations"))
    assert scripts.get_heads() == [schema.REVISION]
