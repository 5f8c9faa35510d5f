"""Fuzzes the intake: `python -m tests.fuzz -max_total_time=120`.

Needs the `fuzz` extra. Options are libFuzzer's. A finding is saved in the current folder.
"""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["nsq_scheduler"]):
    from .target import SEEDS, Target

with tempfile.TemporaryDirectory(prefix="fuzz-") as directory, closing(Target(directory)) as target:
    corpus = Path(directory, "corpus")
    corpus.mkdir()
    for number, seed in enumerate(SEEDS):
        (corpus / str(number)).write_bytes(seed)
    options = ["-max_total_time=120", "-timeout=10", *sys.argv[1:], str(corpus)]
    atheris.Setup([sys.argv[0], *options], target.feed)
    atheris.Fuzz()
