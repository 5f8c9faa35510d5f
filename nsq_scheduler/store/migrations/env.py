"""Alembic runs this. `schema.upgrade` hands it the connection and the table prefix."""

from alembic import context

attributes = context.config.attributes
context.configure(connection=attributes["connection"], version_table=attributes["version_table"])
with context.begin_transaction():
    context.run_migrations(prefix=attributes["prefix"])
