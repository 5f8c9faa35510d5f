"""Reads one date column of a user's table. Every method blocks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnClause,
    ColumnElement,
    Executable,
    Select,
    and_,
    column,
    false,
    or_,
    quoted_name,
    select,
    table,
    text,
    true,
    type_coerce,
)
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.types import UserDefinedType

from ...validation import unknown
from ..causes import cause_of
from .database import Kind, Unreadable, UserDatabase, Wanted

#: A key or a date as the database holds it.
Cell = int | float | str | bytes
Rows = list[tuple[Cell, Cell | None]]
#: The values that each column may have. None stands for NULL.
Where = Mapping[str, Sequence[Wanted | None]]


class Span(NamedTuple):
    """From `low`, up to but not including `high`. None leaves that end open."""

    low: Cell | None
    high: Cell | None
    #: A LIKE pattern, for text that sorts by time only when it has that form.
    form: str | None = None


@dataclass(frozen=True, kw_only=True)
class Source:
    database: UserDatabase
    schema: str | None = None
    table: str
    key: str
    column: str
    where: Where = field(default_factory=dict)


class Raw(UserDefinedType[Any]):
    """Converts nothing. With no type at all, SQLAlchemy guesses one from the values."""

    cache_ok = True


def _raw_column(name: str) -> ColumnClause[Any]:
    """A column whose name is always quoted and whose values are never converted."""
    return column(quoted_name(name, True), Raw())


def is_any_of(cell: ColumnElement[Any], values: Sequence[object]) -> ColumnElement[bool]:
    given = [value for value in values if value is not None]
    return cell.in_(given) if len(given) == len(values) else or_(cell.in_(given), cell.is_(None))


class WatchedColumn:
    """Call `inspect` first. Rows that do not meet `where` are left out, except by `by_key`."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._database = source.database
        self._engine = source.database.reader()
        self._names = {"schema": source.schema, "table": source.table}
        self._key, self._date = _raw_column(source.key), _raw_column(source.column)
        rows = table(quoted_name(source.table, True), self._key, self._date, schema=source.schema)
        self._all = select(self._key, self._date).select_from(rows).where(self._key.is_not(None))
        self._wanted: ColumnElement[bool] = true()
        self._declared = ""

    def close(self) -> None:
        self._engine.dispose()

    def inspect(self) -> Kind:
        """Check that the table and its columns exist, and say what the date column holds."""
        database, source = self._database, self._source
        fold = str.lower if database.names_ignore_case else str
        found = self._run(text(database.columns_query), self._names)
        types = {fold(name): declared for name, declared in found}
        if not types:
            raise Unreadable(f"there is no table {source.table!r} that we may read")
        for name in (source.key, source.column, *source.where):
            if fold(name) not in types:
                raise Unreadable(unknown("column", name, types))
        conditions = [self._condition(name, types[fold(name)]) for name in source.where]
        self._wanted, self._declared = and_(true(), *conditions), types[fold(source.column)]
        if kind := database.kind_of(self._declared):
            return kind
        raise Unreadable(f"a column of type {self._declared.upper()} holds no date")

    def change_hint(self) -> object:
        """Differs from the previous answer if the table may have changed since."""
        return self._run(text(self._database.change_hint_query), self._names)

    def by_key(self, keys: Collection[Cell]) -> tuple[Rows, Rows]:
        """The rows that meet `where`, and those that do not."""
        return self._split(self._all.where(self._key.in_(keys)))

    def scan(
        self, cursor: Cell | None, count: int, excluded: Sequence[Span] = ()
    ) -> tuple[Rows, Cell | None]:
        """Of the `count` rows after the key `cursor`, those with a date outside `excluded`.

        Also gives the next cursor, which is None at the end of the table.
        """
        query = self._all if cursor is None else self._all.where(self._key > cursor)
        ends = self._rows(query.order_by(self._key).offset(count - 1).limit(1))
        if ends:
            query = query.where(self._key <= ends[0][0])
        rows = self._rows(query.where(self._wanted, ~self._inside(excluded)))
        return rows, ends[0][0] if ends else None

    def within(self, spans: Sequence[Span], limit: int) -> Rows:
        return self._rows(self._all.where(self._wanted, self._inside(spans)).limit(limit))

    def earliest_in(self, spans: Sequence[Span], limit: int) -> Rows:
        query = self._all.where(self._wanted, self._inside(spans))
        return self._rows(query.order_by(self._date).limit(limit))

    # These two apply `where` after the limit. In the query, it could cause a full table scan.

    def highest_keys(self, limit: int) -> Rows:
        return self._split(self._all.order_by(self._key.desc()).limit(limit))[0]

    def latest_before(self, date: Cell, limit: int) -> Rows:
        query = self._all.where(self._inside([Span(None, date)]))
        return self._split(query.order_by(self._date.desc()).limit(limit))[0]

    def _condition(self, name: str, declared: str) -> ColumnElement[bool]:
        try:
            values = [
                None if value is None else self._database.operand(value, declared)
                for value in self._source.where[name]
            ]
        except ValueError as error:
            raise Unreadable(f"where: {name}: {error}") from None
        return is_any_of(_raw_column(name), values)

    def _inside(self, spans: Sequence[Span]) -> ColumnElement[bool]:
        def bound(value: Cell) -> object:
            return self._database.date_bound(type_coerce(value, Raw()), self._declared)

        return or_(
            false(),
            *(
                and_(
                    true() if low is None else self._date >= bound(low),
                    true() if high is None else self._date < bound(high),
                    true() if form is None else self._date.like(form),
                )
                for low, high, form in spans
            ),
        )

    def _split(self, query: Select[Any, Any]) -> tuple[Rows, Rows]:
        if not self._source.where:
            return self._rows(query), []
        found = self._run(query.add_columns(self._wanted.label("wanted")))
        return _cells([row for row in found if row[2]]), _cells([r for r in found if not r[2]])

    def _rows(self, query: Executable) -> Rows:
        return _cells(self._run(query))

    def _run(self, query: Executable, values: dict[str, Any] | None = None) -> Sequence[Any]:
        try:
            with self._engine.connect() as connection:
                return connection.execute(query, values).all()
        except (SQLAlchemyError, OSError) as error:
            raise Unreadable(cause_of(error)) from error


def _cells(rows: Sequence[Any]) -> Rows:
    return [(_cell(row[0]), None if row[1] is None else _cell(row[1])) for row in rows]


def _cell(value: object) -> Cell:
    return value if isinstance(value, Cell) else str(value)
