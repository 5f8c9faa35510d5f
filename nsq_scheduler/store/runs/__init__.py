"""Runs: their rows, their lines, the limits on them, and searches through them."""
