"""Loads a watched row as an instance of the user's model. It blocks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Column, Date, DateTime, Engine, select, type_coerce

from .column import Cell, Raw, is_any_of
from .database import UserDatabase, Wanted


def as_stored(database: UserDatabase, column: Column[Any], value: object) -> Wanted | None:
    """What the database holds for a value of the model's, such as a member of an enum."""
    dialect = database.for_models().dialect
    convert = column.type.dialect_impl(dialect).bind_processor(dialect)
    try:
        stored = convert(value) if convert else value
    except (LookupError, TypeError) as error:
        raise ValueError(f"where: {column.key}: {error}") from None
    return stored if isinstance(stored, Wanted | None) else str(stored)


def as_operand(database: UserDatabase, column: Column[Any], value: object) -> object:
    """What to compare a model's column with. Text may name a date that Python has no value for."""
    if isinstance(value, str) and isinstance(column.type, Date | DateTime):
        return type_coerce(database.operand(value, "datetime"), Raw())
    return value


@contextmanager
def load_unchanged(
    engine: Engine,
    model: Any,
    cells: Iterable[tuple[Column[Any], Cell]],
    conditions: Mapping[Column[Any], Sequence[object]],
) -> Iterator[Any]:
    """The instance whose columns still hold these values, or None. Nothing is committed."""
    from sqlalchemy.orm import Session  # Only a daemon that has models pays for the ORM.

    same = [type_coerce(column, Raw()) == cell for column, cell in cells]
    same += [is_any_of(column, values) for column, values in conditions.items()]
    with Session(engine) as session:
        yield session.scalars(select(model).where(*same)).unique().one_or_none()
