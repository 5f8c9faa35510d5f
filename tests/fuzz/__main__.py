"""Fuzzes the parser and the merge: `python -m tests.fuzz -max_total_time=120`.

Needs the `fuzz` extra. Options are libFuzzer's. A finding is saved in the current folder.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["nsq_scheduler"]):
    from .target import SEEDS, feed

with tempfile.TemporaryDirectory(prefix="fuzz-") as corpus:
    for number, seed in enumerate(SEEDS):
        Path(corpus, str(number)).write_bytes(seed)
    atheris.Setup([sys.argv[0], "-max_total_time=120", "-timeout=10", *sys.argv[1:], corpus], feed)
    atheris.Fuzz()
