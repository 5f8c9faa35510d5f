"""Decides how long timers wait for a source of commands that is away.

It knows nothing of NSQ, and does no I/O but logging. Times are seconds on the monotonic clock.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

import structlog

log = structlog.get_logger()

#: When this node is cut off, it does not lose all its sources at the same instant. One that it
#: stopped waiting for this shortly before counts as lost with the rest.
SAME_OUTAGE_SECONDS = 5

State = Literal["present", "awaited", "stopped", "passed_over"]


@dataclass
class Patience:
    """What all the sources of a node share."""

    #: The wait for a source that was caught up, and the wait for one that may hold commands.
    silence_seconds: float
    limit_seconds: float
    #: How often a source was passed over in a way that could lose a cancel.
    passes: int = 0


class _LastSeen(Enum):
    CAUGHT_UP = auto()
    #: Commands were waiting in it, or it has not been seen since this node's start or outage.
    IN_DOUBT = auto()
    #: We had stopped waiting for it well before this node's outage.
    GONE = auto()


class Presence:
    """One source's state. Timers wait for it while it is "present" or "awaited"."""

    def __init__(self, name: str, patience: Patience, now: float) -> None:
        self.name = name
        self.state: State = "awaited"
        #: When it came into that state, and why it is not present.
        self.since, self.cause = now, "it has not answered yet"
        self._patience = patience
        self._last_seen = _LastSeen.IN_DOUBT
        self._is_running = self._is_cut_off = False

    def is_away(self, long_ago: float) -> bool:
        """Whether it is passed over, or has not been present since that time."""
        return self.state == "passed_over" or (self.state != "present" and self.since < long_ago)

    def seen(self, now: float, is_caught_up: bool) -> None:
        if self.state != "present":
            if self.state == "passed_over":
                log.info("a source of commands is no longer passed over", source=self.name)
            self.state, self.since = "present", now
        self._last_seen = _LastSeen.CAUGHT_UP if is_caught_up else _LastSeen.IN_DOUBT
        self._is_running = True

    def missed(self, asked_at: float, cause: str) -> None:
        """It could not be read."""
        self.cause = cause
        if self.state == "present":
            self.state, self.since = "awaited", asked_at

    def doubt(self) -> None:
        """Commands may have gathered in it since it was seen."""
        self._last_seen = _LastSeen.IN_DOUBT

    def cut_off(self, now: float) -> None:
        """This node can reach no source, so it cannot know what any of them takes meanwhile."""
        self._is_cut_off = True
        if self.state in ("present", "awaited") or now - self.since < SAME_OUTAGE_SECONDS:
            self._last_seen = _LastSeen.IN_DOUBT
        else:
            self._last_seen = _LastSeen.GONE
        if self.state != "present":
            self.state = "awaited"

    def reconnected(self, now: float) -> None:
        """This node can reach some source again. The wait for the others counts from now."""
        self._is_cut_off = False
        if self.state == "awaited":
            self.since = now

    def review(self, now: float, is_running: bool, has_stopped: bool) -> None:
        """Begin or end the wait, by whether it is known to be running or known to have stopped."""
        has_returned, self._is_running = is_running and not self._is_running, is_running
        if has_returned and self.state in ("stopped", "passed_over"):
            self.state, self.since, self._last_seen = "awaited", now, _LastSeen.IN_DOUBT
        if self.state != "awaited" or self._is_cut_off:
            return
        if has_stopped and self._last_seen is _LastSeen.CAUGHT_UP:
            log.info("a source of commands has stopped with none waiting", source=self.name)
            self.state, self.since = "stopped", now
            return
        wait = self._patience.limit_seconds
        if not is_running and self._last_seen is not _LastSeen.IN_DOUBT:
            wait = min(wait, self._patience.silence_seconds)
        if now - self.since >= wait:
            self.report_pass(self.cause, now)
            self.state, self.since = "passed_over", now

    def report_pass(self, cause: str, now: float) -> None:
        self._patience.passes += 1
        log.error(
            "a source of commands is passed over, so a cancel in it can come too late",
            source=self.name,
            cause=cause,
            away_seconds=round(now - self.since, 1),
        )
