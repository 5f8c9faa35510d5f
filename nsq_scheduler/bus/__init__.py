"""NSQ in and out: all the pynsq."""
