"""Statements are written in SQLAlchemy Core and compiled once, to text with a slot for each value.

SQLAlchemy's work for each execution, and the driver's escaping, cost more than the server's work
on a long list of values. So the dialect's `literal` fills the slots.
"""

from collections.abc import Callable, Collection
from functools import cache
from typing import Any

from sqlalchemy import BindParameter, ClauseElement, Table, bindparam

from .dialects.dialect import Dialect, Filtered
from .dialects.dialect import Query as Query
from .tables import Tables

Cells = tuple[int | bytes, ...]
Value = int | bytes | Collection[int] | Collection[bytes] | Collection[Cells]
#: Makes a statement. Name it once, at the top level of a module: its text is kept under it.
Statement = Callable[[Tables], ClauseElement]
#: A statement that selects only the primary key of one table.
KeyQuery = Callable[[Tables], Query]


def slot(name: str) -> BindParameter[Any]:
    """The place of an integer or bytes, given by keyword when the statement is run."""
    return bindparam(name)


def slots(name: str) -> BindParameter[Any]:
    """The place of a list of them, for `in_`."""
    return bindparam(name, expanding=True)


def prefix_range(prefix: str) -> tuple[bytes, bytes]:
    """Every id with this prefix sorts from the first to below the second: UTF-8 has no byte FF."""
    return prefix.encode(), prefix.encode() + b"\xff"


def through(statement: Filtered, table: Table, index: str = "") -> Filtered:
    """Read the table by its primary key, or by the index with this suffix, whatever its size.

    A plan that scans or sorts would lock rows that the statement does not return.
    """
    dialect: Dialect = table.metadata.info["dialect"]
    return dialect.through(statement, table, index and f"{table.name}_{index}")


@cache
def finding_and_locking(wanted: KeyQuery, index: str) -> tuple[Statement, Statement]:
    """The two reads of `Transaction.find_and_lock`."""

    def find(tables: Tables) -> Query:
        query = wanted(tables)
        return through(query, query.selected_columns[0].table, index).limit(slot("limit"))

    def lock(tables: Tables) -> Query:
        query = wanted(tables)
        key = query.selected_columns[0]
        found = query.where(key.in_(slots("keys")))
        return through(found, key.table).with_for_update(skip_locked=True)

    return find, lock


@cache
def text_of(statement: Statement, tables: Tables) -> str:
    """Its SQL, for `str.format`."""
    return tables.dialect.compile(statement(tables))


@cache
def insert_text(
    table: Table, dialect: Dialect, columns: tuple[str, ...], update: tuple[str, ...], ignore: bool
) -> str:
    return dialect.compile(dialect.insert_rows(table, columns, update, ignore))


@cache
def delete_text(table: Table, dialect: Dialect) -> str:
    return dialect.compile(dialect.delete_rows(table))
