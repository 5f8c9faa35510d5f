"""Durable timers for every service on an NSQ bus."""

from .tasks import on, shell, task

__all__ = ["on", "shell", "task"]
__version__ = "0.3.0"
