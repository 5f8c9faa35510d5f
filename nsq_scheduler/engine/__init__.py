"""The loops that take commands in and fire timers."""
