"""Timers in the store: one row each, with their history, counts and ways to find them."""

from .rows import Row, Turn

__all__ = ["Row", "Turn"]
