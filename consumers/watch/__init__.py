"""Watched tables: date columns in someone else's database that act as timers."""
