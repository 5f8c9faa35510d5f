"""A run: one fire of an action that takes time, through all its attempts."""

import random
from enum import IntEnum
from hashlib import blake2b
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from ..action import Action, Failure, Work
from ..fire import Fire
from ..timers.timer import Timer

#: How much of an attempt's output and error is kept, and for how many attempts.
OUTPUT_KEPT = 4096
ERROR_KEPT = 1000
ATTEMPTS_KEPT = 10
#: How much of the end an action reads. The extra byte shows that there was more.
OUTPUT_READ = OUTPUT_KEPT + 1
#: Begins an output whose start was dropped.
CUT_MARK = "[earlier output cut]\n"
#: The role of a node that makes one pass and exits. No run for `all` nodes is left to it.
ONE_PASS_ROLE = "run-due"


class RunState(IntEnum):
    """The numbers are stored."""

    WAITING = 0  # For a node, or for its limit.
    QUEUED = 1  # Behind an earlier run of the same timer.
    RUNNING = 2
    SUCCEEDED = 3
    FAILED = 4
    SKIPPED = 5
    CANCELLED = 6
    RETRYING = 7  # Waiting, after an attempt that failed.
    STOPPING = 8  # Running, and dismissed or replaced by a newer run. Its node will stop it.
    DISMISSED = 9

    @property
    def shown(self) -> str:
        return _SHOWN_AS.get(self, self).name.lower()


_SHOWN_AS = {RunState.RETRYING: RunState.WAITING, RunState.STOPPING: RunState.RUNNING}
#: A node may lease these once their time has come.
IN_LINE = frozenset({RunState.WAITING, RunState.RETRYING})
LEASED = frozenset({RunState.RUNNING, RunState.STOPPING})
OPEN = IN_LINE | LEASED | {RunState.QUEUED}
#: These can never run again, so they keep no action.
OVER = frozenset(RunState) - OPEN - {RunState.FAILED}


class Route(NamedTuple):
    """All that decides whether a node may start a run. Runs with equal routes wait in one line."""

    type: str
    target: str = ""
    #: Empty means any.
    role: str = ""
    node: str = ""
    #: The action's `limit`.
    key: str = ""
    spacing_us: int = 0
    concurrency: int = 0

    @classmethod
    def of(cls, action: Action, node: str = "") -> Self:
        if not isinstance(action, Work):
            return cls(action.type)
        limit, place = action.limit, action.node
        limits = limit.key or "", limit.spacing_us, limit.concurrency or 0
        return cls(action.type, action.target, place.role or "", node if place.all else "", *limits)

    @property
    def limit_key(self) -> str:
        return self.key or self.target or self.type

    @property
    def target_queue(self) -> "Route":
        """What lines queue behind while their target has no free slot: the route with no limit."""
        return Route(self.type, self.target, self.role, self.node)

    @property
    def key_queue(self) -> "Route":
        """What lines queue behind while their limit has no room: the route with no target."""
        return self._replace(target="", key=self.limit_key)

    @property
    def is_queue(self) -> bool:
        """Whether lines may queue behind it. If so, it never queues itself."""
        return not self.target or not (self.key or self.spacing_us or self.concurrency)


class Attempt(Struct, array_like=True, omit_defaults=True, gc=False):
    node: str
    started_at: int
    finished_at: int | None = None
    error: str = ""
    output: str = ""
    path: str = ""


class Job(Struct, array_like=True, gc=False):
    """The stored body of a run. The payload is stored beside it, so `fire` has none."""

    fire: Fire
    action: str
    route: Route
    generation: int = 0
    payload_digest: bytes = b""
    #: Attempts before the last retry by hand, which do not count against the limit.
    forgiven: int = 0
    #: When the first attempt after those began.
    trying_since: int = 0
    history: list[Attempt] = []
    #: Of the action, for the next attempt.
    path: str = ""
    #: The end of the wait that a Retry-After last asked of this run.
    held_until: int = 0
    #: Whether it is stopping because it was dismissed.
    dismissed: bool = False


class Obstacle(NamedTuple):
    """Why an open run is not getting through."""

    #: Its own last error, or else that of the hold or the run that it waits behind.
    error: str
    #: The end of the hold on its key, if it waits for one, and the error that caused that.
    held_until: int | None
    hold_error: str


class Run(Struct, gc=False):
    job: Job
    state: RunState
    #: When it may start if waiting, when its lease ends if running, else when it finished.
    at: int
    #: What it is listed by: when it last ended an attempt or finished, or else became due.
    dated: int = 0
    #: Attempts begun. It fences the lease: a report counts only with the current number.
    attempts: int = 0
    #: Of the payload.
    size: int = 0
    id: int = 0
    #: Empty unless the run is new, or the payload was asked for.
    payload: bytes = b""
    #: Filled in only when it is read for a person.
    obstacle: Obstacle | None = None

    @classmethod
    def of(cls, fire: Fire, timer: Timer, route: Route, state: RunState, at: int) -> Self:
        payload = fire.payload
        job = Job(
            replace(fire, payload=b""), timer.action, route, timer.work.generation, _digest(payload)
        )
        return cls(job, state, at, at, size=len(payload), payload=payload)

    def copy(self) -> Self:
        """One that an attempt can be ended on, in a transaction that may be run again."""
        history = self.job.history
        return replace(self, job=replace(self.job, history=[*history[:-1], replace(history[-1])]))

    @property
    def timer_id(self) -> str:
        return self.job.fire.timer_id

    @property
    def node(self) -> str:
        """The node that it is pinned to, or empty."""
        return self.job.route.node

    @property
    def queue(self) -> tuple[str, bool]:
        """Runs of one timer wait for each other only if this is the same."""
        return self.node, self.job.fire.backfill

    @property
    def error(self) -> str:
        """Of the last attempt that has ended."""
        for attempt in reversed(self.job.history):
            if attempt.finished_at is not None:
                return attempt.error
        return ""

    def is_disowned(self, timer: Timer) -> bool:
        """Whether its timer has been cancelled since it fired."""
        work, fire = timer.work, self.job.fire
        return (
            timer.definition is None
            or work.generation != self.job.generation
            or max(fire.started_at, fire.fired_at) < work.called_off_before
        )

    def follow(self, timer: Timer, action: Action, now: int) -> bool:
        """Take on the timer's action. True if the payload differs."""
        job = self.job
        if job.action != timer.action:
            job.action, job.route = timer.action, Route.of(action, self.node)
            job.path = action.path if isinstance(action, Work) else ""
            if self.state is RunState.RETRYING:  # The new action may have fixed the fault.
                self.at = min(self.at, now)
        old, job.payload_digest = job.payload_digest, _digest(timer.payload)
        self.size = len(timer.payload)
        return old != job.payload_digest

    def begin_attempt(self, node: str, now: int) -> None:
        job = self.job
        if self.attempts == job.forgiven:
            job.trying_since = now
        self.attempts += 1
        job.history.append(Attempt(node, now, path=job.path))
        del job.history[:-ATTEMPTS_KEPT]

    def end_attempt(self, now: int, output: str, failure: Failure | None) -> None:
        attempt = self.job.history[-1]
        attempt.finished_at = now
        attempt.output = output
        attempt.error = kept_error(failure) if failure else ""
        self.finish(RunState.FAILED if failure else RunState.SUCCEEDED, now)

    def finish(self, state: RunState, now: int) -> None:
        self.state, self.at, self.dated = state, now, now

    def retry_if_allowed(self, action: Work, failure: Failure) -> None:
        used, tried_for = self.attempts - self.job.forgiven, self.at - self.job.trying_since
        if not failure.final and action.may_retry(used, tried_for):
            self.state = RunState.RETRYING
            self.job.held_until = self.at + failure.retry_after if failure.retry_after else 0
            self.at += max(action.retry.wait_after(used, random.random()), failure.retry_after)

    def report_to(self, timer: Timer) -> None:
        """Note on its timer how the last attempt ended."""
        work = timer.work
        work.has_failed_runs |= self.state is RunState.FAILED
        if self.is_disowned(timer) or self.state is RunState.CANCELLED:
            return
        if self.state is RunState.SUCCEEDED:
            work.last_success_at = self.dated
        # On one of `all` nodes, only a final failure counts: a success must not hide another's.
        if self.state is RunState.FAILED or not self.node:
            timer.progress.error = self.error
        if self.error:
            work.failures += 1
        elif not timer.progress.error:
            work.failures = 0

    def report_dismissal(self, timer: Timer) -> None:
        """A one-shot whose run is dismissed ends as failed, not as done."""
        if self.is_disowned(timer) or self.job.fire.trigger or timer.schedule.repeats:
            return
        if timer.progress.next_at is None:
            timer.progress.error = timer.progress.error or "its run was dismissed"


def kept_error(failure: Failure) -> str:
    return str(failure)[:ERROR_KEPT].encode(errors="replace").decode() or "failed"


def kept_output(output: str) -> str:
    """The end of an attempt's output, with a mark if there was more."""
    data = output[-OUTPUT_READ:].encode(errors="replace")
    if len(data) <= OUTPUT_KEPT:
        return data.decode()
    return CUT_MARK + data[-OUTPUT_KEPT:].decode(errors="ignore")


def _digest(payload: bytes) -> bytes:
    return blake2b(payload, digest_size=8).digest()
