"""A run: one fire of an action that takes time, through all its attempts."""

import random
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from .action import Failure, Work
from .fire import Fire

#: How much of an attempt's output and error is kept, and for how many attempts.
OUTPUT_KEPT = 4096
ERROR_KEPT = 1000
ATTEMPTS_KEPT = 10
#: The role of a node that makes one pass and exits. No run for `all` nodes is left to it.
ONE_PASS_ROLE = "run-due"


class RunState(IntEnum):
    """The numbers are stored."""

    WAITING = 0  # For its time, or for a node.
    QUEUED = 1  # Behind an earlier run of the same timer.
    RUNNING = 2
    SUCCEEDED = 3
    FAILED = 4
    SKIPPED = 5
    CANCELLED = 6


OPEN = (RunState.WAITING, RunState.QUEUED, RunState.RUNNING)


class Route(NamedTuple):
    """What a node needs in order to take a run. An empty role or node means any."""

    type: str
    target: str = ""
    role: str = ""
    node: str = ""


class Attempt(Struct, omit_defaults=True):
    node: str
    started_at: int
    finished_at: int | None = None
    error: str = ""
    output: str = ""


class Job(Struct, omit_defaults=True):
    """The stored body of a run."""

    fire: Fire
    action: str
    route: Route
    generation: int = 0
    #: Attempts before the last retry by hand, which do not count against the limit.
    forgiven: int = 0
    history: list[Attempt] = []


class Run(Struct):
    job: Job
    state: RunState
    #: When it may start if waiting, when its lease ends if running, else when it finished.
    at: int
    #: Attempts begun. It fences the lease: a report counts only with the current number.
    attempts: int = 0
    id: int = 0

    def begin_attempt(self, node: str, now: int) -> None:
        self.attempts += 1
        self.job.history.append(Attempt(node, now))
        del self.job.history[:-ATTEMPTS_KEPT]

    def end_attempt(self, now: int, output: str, failure: Failure | None) -> None:
        attempt = self.job.history[-1]
        attempt.finished_at = now
        attempt.output = _storable(output)
        attempt.error = _storable(str(failure)[:ERROR_KEPT] or "failed") if failure else ""
        self.state, self.at = RunState.FAILED if failure else RunState.SUCCEEDED, now

    def retry_if_allowed(self, action: Work, failure: Failure) -> None:
        retry, used = action.retry, self.attempts - self.job.forgiven
        if failure.final or used >= (retry.attempts or action.default_attempts):
            return
        self.state = RunState.WAITING
        self.at += max(retry.wait_after(used, random.random()), failure.retry_after)


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()
