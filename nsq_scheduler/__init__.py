"""Durable timers for every service on an NSQ bus."""

from .tasks import on, task

__all__ = ["on", "task"]
__version__ = "0.1.0"
