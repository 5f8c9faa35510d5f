"""Statements are written in SQLAlchemy Core and compiled once, to text with a slot for each value.

SQLAlchemy's work for each execution, and the driver's escaping, cost more than the server's work
on a long list of values. So the slots are filled here. Only integers and hex digits can come out,
and so no value can become SQL.
"""

from collections.abc import Callable, Collection
from functools import cache
from itertools import chain
from typing import Any

import sqlalchemy as sa
from sqlalchemy import BindParameter, ClauseElement, Select, Table, bindparam
from sqlalchemy.dialects import mysql, sqlite
from sqlalchemy.dialects.mysql.base import MySQLCompiler, MySQLDialect
from sqlalchemy.dialects.sqlite.base import SQLiteCompiler, SQLiteDialect
from sqlalchemy.sql.compiler import SQLCompiler

from .tables import Tables

Cells = tuple[int | bytes, ...]
Value = int | bytes | Collection[int] | Collection[bytes] | Collection[Cells]
Query = Select[*tuple[Any, ...]]
#: Makes a statement. Name it once, at the top level of a module: its text is kept under it.
Statement = Callable[[Tables], ClauseElement]


def slot(name: str) -> BindParameter[Any]:
    """The place of an integer or bytes, given by keyword when the statement is run."""
    return bindparam(name)


def slots(name: str) -> BindParameter[Any]:
    """The place of a list of them, for `in_`."""
    return bindparam(name, expanding=True)


def through(query: Query, table: Table, index: str = "") -> Query:
    """Read the table by its primary key, or by the index with this suffix, whatever its size.

    A plan that scans or sorts would lock rows that the query does not return.
    """
    if not index:
        return query.with_hint(table, "FORCE INDEX (PRIMARY)", "mysql")
    name = f"{table.name}_{index}"
    query = query.with_hint(table, f"FORCE INDEX (`{name}`)", "mysql")
    return query.with_hint(table, f"INDEXED BY `{name}`", "sqlite")


def delete_through_key(table: Table) -> sa.Delete:
    """Like `through`. Only the form for several tables takes a hint."""
    hint = f"USING `{table.name}` FORCE INDEX (PRIMARY)"
    return sa.delete(table).with_hint(hint, dialect_name="mysql")


@cache
def text_of(statement: Statement, tables: Tables) -> str:
    """Its SQL, for `str.format`."""
    return _compile(statement(tables), tables.dialect)


@cache
def insert_text(
    table: Table, dialect: str, columns: tuple[str, ...], update: tuple[str, ...], ignore: bool
) -> str:
    """An INSERT of the slot `rows`."""
    rows = sa.text("VALUES {rows}").columns()
    if dialect == "sqlite":
        lite = sqlite.insert(table).from_select(columns, rows)
        if update:
            lite = lite.on_conflict_do_update(set_={name: lite.excluded[name] for name in update})
        return _compile(lite.prefix_with("OR IGNORE") if ignore else lite, dialect)
    my = mysql.insert(table).from_select(columns, rows)
    if update:
        my = my.on_duplicate_key_update({name: my.inserted[name] for name in update})
    return _compile(my.prefix_with("IGNORE") if ignore else my, dialect)


@cache
def delete_text(table: Table, dialect: str) -> str:
    """A DELETE that touches, and locks, only the rows whose primary keys are in the slot `rows`."""
    key = list(table.primary_key.columns)
    if dialect == "mysql":
        return _compile(
            delete_through_key(table).where(sa.tuple_(*key).in_(slots("rows"))), dialect
        )
    # A bare list of rows would scan the table. And SQLite takes the first column's type for all,
    # so unless the last leads, it reads every row that shares the first.
    values: list[Any] = [sa.column(f"column{number}") for number in range(len(key), 0, -1)]
    rows = sa.select(*values).select_from(sa.text("(VALUES {rows})"))
    return _compile(sa.delete(table).where(sa.tuple_(*reversed(key)).in_(rows)), dialect)


class _Slots(SQLCompiler):
    def visit_bindparam(self, bindparam: Any, *args: Any, **options: Any) -> str:
        if bindparam.required:
            return f"({{{bindparam.key}}})" if bindparam.expanding else f"{{{bindparam.key}}}"
        value = literal(bindparam.effective_value)
        return f"({value})" if bindparam.expanding else value


class _MySQL(_Slots, MySQLCompiler):
    pass


class _SQLite(_Slots, SQLiteCompiler):
    def get_from_hint_text(self, table: Any, text: str | None) -> str | None:
        return text


def _compile(statement: ClauseElement, dialect: str) -> str:
    if dialect == "sqlite":
        return _SQLite(SQLiteDialect(paramstyle="named"), statement).string
    return _MySQL(MySQLDialect(paramstyle="named"), statement).string


def literal(value: Any) -> str:
    """A value, or a list of values or of rows, separated by commas."""
    if isinstance(value, int):
        return f"{value:d}"
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    first = next(iter(value), None)
    if first is None:
        return "NULL"  # Nothing is in it.
    if isinstance(first, bytes):
        return "x'" + "',x'".join(map(bytes.hex, value)) + "'"
    if isinstance(first, int):
        return ",".join(["%d"] * len(value)) % tuple(value)
    # One template for all the rows, since that costs a third less than one for each.
    row = "(" + ",".join(["%d" if isinstance(cell, int) else "x'%s'" for cell in first]) + ")"
    columns: Any = zip(*value, strict=True)
    cells = [each if isinstance(each[0], int) else map(bytes.hex, each) for each in columns]
    return ",".join([row] * len(value)) % tuple(chain.from_iterable(zip(*cells, strict=True)))
