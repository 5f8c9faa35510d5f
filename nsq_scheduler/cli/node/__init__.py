"""The commands that run a node, or prepare for one. They take the daemon's settings."""
