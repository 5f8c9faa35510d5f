"""Runs: their rows, whose turn it is, the limits on them, and searches through them."""
