"""Judges, from the messages that arrive, how far through nsqd's backlog this node has come.

nsqd does not say what it still holds. But it serves its memory and its disk in turn, each oldest
first, so the oldest of the recent messages marks the place.
"""

import time
from collections.abc import Iterable

from ..bus.subscription import Gap

#: Seconds of silence after which a backlog, or one suspected on a new connection, is over.
QUIET = 0.25
#: A message younger than this (ms) when it arrives did not come out of a backlog.
FRESH = 25


class Backlog:
    def __init__(self) -> None:
        #: For each read in hand: its oldest timestamp, and how late that was.
        self._in_hand: dict[object, tuple[int, int]] = {}
        #: Timestamps of late messages that are done with, and until when they count.
        self._recent: list[tuple[int, float]] = []
        self._connected_at = 0
        self._unsure_until = 0.0
        #: How far it had come when a connection was last lost.
        self._lost_at_place: int | None = None

    def lost(self, now: int, gaps: Iterable[Gap]) -> None:
        """A connection is gone. In a backlog, what it swallowed is as old as the backlog."""
        self._lost_at_place = self.caught_up_to(now, gaps)

    def suspect(self) -> None:
        """Assume a backlog until `connected` or `disconnected` is called."""
        self._unsure_until = float("inf")

    def disconnected(self) -> None:
        self._unsure_until = 0.0

    def connected(self, now: int) -> None:
        self._connected_at = now
        self._unsure_until = time.monotonic() + QUIET

    def hold(self, read: object, oldest: int, now: int) -> None:
        self._in_hand[read] = oldest, now - oldest

    def release(self, read: object) -> None:
        oldest, late = self._in_hand.pop(read)
        if late > FRESH:
            # More may follow, now that nsqd has room to send them.
            moment = time.monotonic()
            self._recent = [entry for entry in self._recent if entry[1] > moment]
            self._recent.append((oldest, moment + min(late / 1000, QUIET)))

    def caught_up_to(self, now: int, gaps: Iterable[Gap]) -> int:
        moment = time.monotonic()
        if moment < self._unsure_until:
            return 0
        times = [oldest for oldest, _ in self._in_hand.values()]
        times += [oldest for oldest, until in self._recent if until > moment]
        oldest = min(times, default=now)
        # What a connection lost rejoins the queue at the back, as if it were sent at `until`.
        lost = [gap.since for gap in gaps if oldest < now + (gap.until - moment) * 1000]
        # Requeues and restarts shuffle what waited through an outage, so all of that must be read.
        if times and oldest < self._connected_at:
            return 0
        if not lost:
            self._lost_at_place = None
        elif self._lost_at_place is not None:
            oldest = min(oldest, self._lost_at_place)
        return min([oldest, *(now - round((moment - since) * 1000) for since in lost)])
