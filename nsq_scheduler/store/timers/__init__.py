"""Timers in the store: one row each, with their history, counts and ways to find them."""

from .rows import Cursor, PlainRow, Row, Stored

__all__ = ["Cursor", "PlainRow", "Row", "Stored"]
