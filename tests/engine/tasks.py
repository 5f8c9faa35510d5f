"""The TASK_MODULES of engines that run inside a test."""

import time
from pathlib import Path

from nsq_scheduler import task


@task("plain")
def plain():
    pass


@task("block")
def block(path):
    while not Path(path).exists():
        time.sleep(0.01)


@task("ship")
def ship(order):
    """The runs in tests/store/dumps call it."""
