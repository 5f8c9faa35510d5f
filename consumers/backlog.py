"""Judges, from the messages that arrive, how far through nsqd's backlog this node has come.

nsqd does not say what it still holds. But it serves its memory and its disk in turn, each oldest
first, so the oldest of the recent messages marks the place.
"""

import time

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

    def suspect(self) -> None:
        """Assume a backlog until `connected` has been called."""
        self._unsure_until = float("inf")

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

    def caught_up_to(self, now: int) -> int:
        moment = time.monotonic()
        if moment < self._unsure_until:
            return 0
        times = [oldest for oldest, _ in self._in_hand.values()]
        times += [oldest for oldest, until in self._recent if until > moment]
        oldest = min(times, default=now)
        # Requeues and restarts shuffle what waited through an outage, so all of that must be read.
        return 0 if times and oldest < self._connected_at else oldest
