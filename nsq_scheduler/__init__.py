"""Durable timers for every service on an NSQ bus."""

__version__ = "0.1.0"
