"""Reads one date column of a user's table. Every method blocks."""

from collections.abc import Collection, Sequence
from typing import Any, Literal

from sqlalchemy import ColumnClause, Executable, column, or_, quoted_name, select, table, text
from sqlalchemy.exc import DBAPIError, SQLAlchemyError
from sqlalchemy.types import UserDefinedType

from ...errors import SchedulerError
from ...validation import unknown
from .database import UserDatabase

#: A key or a date as the database holds it.
Cell = int | float | str | bytes
Rows = list[tuple[Cell, Cell | None]]
#: From the first, up to but not including the second.
Span = tuple[Cell, Cell]
#: What a column holds: clock readings, readings in UTC, epoch times, text, or any of them.
Kind = Literal["wall", "utc", "number", "text", "any"]

_KINDS: dict[str, Kind] = {
    "date": "wall",
    "datetime": "wall",
    "timestamp": "utc",
    **dict.fromkeys(("int", "bigint", "decimal", "double"), "number"),
    **dict.fromkeys(("char", "varchar", "tinytext", "text", "mediumtext", "longtext"), "text"),
}
_THIS_TABLE = "table_schema = COALESCE(:schema, DATABASE()) AND table_name = :table"


class Unreadable(SchedulerError):
    """The user's table cannot be read now. Only its own watch is affected."""


class Raw(UserDefinedType[Any]):
    """Converts nothing. With no type at all, SQLAlchemy guesses one from the values."""

    cache_ok = True


def _raw_column(name: str) -> ColumnClause[Any]:
    """A column whose name is always quoted and whose values are never converted."""
    return column(quoted_name(name, True), Raw())


class WatchedColumn:
    def __init__(
        self, database: UserDatabase, schema: str | None, name: str, key: str, date: str
    ) -> None:
        self._engine = database.reader()
        self._is_sqlite = database.is_sqlite
        self._names = {"schema": schema, "table": name}
        self._key, self._date = _raw_column(key), _raw_column(date)
        source = table(quoted_name(name, True), self._key, self._date, schema=schema)
        self._all = select(self._key, self._date).select_from(source).where(self._key.is_not(None))

    def close(self) -> None:
        self._engine.dispose()

    def kind(self) -> Kind:
        """Also checks that the table and both columns exist."""
        query = f"SELECT column_name, data_type FROM information_schema.columns WHERE {_THIS_TABLE}"
        if self._is_sqlite:
            query = "SELECT name, type FROM pragma_table_xinfo(:table)"
        types = {name.lower(): kind for name, kind in self._run(text(query), self._names)}
        if not types:
            raise Unreadable(f"there is no table {self._names['table']!r} that we may read")
        for name in (self._key.name, self._date.name):
            if name.lower() not in types:
                raise Unreadable(unknown("column", name, types))
        declared = types[self._date.name.lower()]
        if not self._is_sqlite and declared not in _KINDS:
            raise Unreadable(f"a column of type {declared.upper()} holds no date")
        return "any" if self._is_sqlite else _KINDS[declared]

    def version(self) -> object:
        """A cheap hint: it differs from the last one if the table may have changed since."""
        if self._is_sqlite:
            return self._run(text("PRAGMA data_version"))
        # The time has whole seconds, so a fresh one may hide another change. A view has none.
        query = (
            "SELECT update_time, IF(table_type = 'VIEW' OR update_time >= NOW(), NOW(6), NULL)"
            f" FROM information_schema.tables WHERE {_THIS_TABLE}"
        )
        return self._run(text(query), self._names)

    def by_key(self, keys: Collection[Cell]) -> Rows:
        return self._rows(self._all.where(self._key.in_(keys)))

    def after_key(self, key: Cell | None, limit: int) -> Rows:
        query = self._all if key is None else self._all.where(self._key > key)
        return self._rows(query.order_by(self._key).limit(limit))

    def highest_keys(self, limit: int) -> Rows:
        return self._rows(self._all.order_by(self._key.desc()).limit(limit))

    def within(self, spans: Sequence[Span], limit: int) -> Rows:
        date = self._date
        inside = [(date >= low) & (date < high) for low, high in spans]
        return self._rows(self._all.where(or_(*inside)).limit(limit))

    def latest_before(self, date: Cell, limit: int) -> Rows:
        query = self._all.where(self._date < date)
        return self._rows(query.order_by(self._date.desc()).limit(limit))

    def _rows(self, query: Executable) -> Rows:
        return [(_cell(key), date and _cell(date)) for key, date in self._run(query)]

    def _run(self, query: Executable, values: dict[str, Any] | None = None) -> Sequence[Any]:
        try:
            with self._engine.connect() as connection:
                return connection.execute(query, values).all()
        except (SQLAlchemyError, OSError) as error:
            # Not SQLAlchemy's own text, which quotes the statement and so differs each time.
            cause = error.orig if isinstance(error, DBAPIError) and error.orig else error
            raise Unreadable(str(cause.args[-1] if cause.args else cause)[:300]) from error


def _cell(value: object) -> Cell:
    return value if isinstance(value, Cell) else str(value)
