"""Speed and memory, beside other schedulers. See `python -m benchmarks --help`."""
