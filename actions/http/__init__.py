"""The `http` action: its fields, its client and the guard on what it may dial."""

from .action import Http

__all__ = ["Http"]
