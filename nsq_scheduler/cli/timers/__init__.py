"""The commands that read and change timers through a running daemon, and `preview`."""
