"""Timers in the store: one row each, with their history, counts and ways to find them."""

from .rows import Cursor, Row

__all__ = ["Cursor", "Row"]
