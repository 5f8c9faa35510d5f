"""Loads a watched row as an instance of the user's model. It blocks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Column, Engine, select, type_coerce

from .column import Cell, Raw


@contextmanager
def load_unchanged(
    engine: Engine, model: Any, cells: Iterable[tuple[Column[Any], Cell]]
) -> Iterator[Any]:
    """The instance whose columns still hold these values, or None. Nothing is committed."""
    from sqlalchemy.orm import Session  # Only a daemon that has models pays for the ORM.

    same = [type_coerce(column, Raw()) == cell for column, cell in cells]
    with Session(engine) as session:
        yield session.scalars(select(model).where(*same)).unique().one_or_none()
