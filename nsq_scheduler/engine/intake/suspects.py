"""Tells a command that keeps breaking its connection to the database from an outage.

After an outage nsqd delivers the commands again, so such a command would stop all work for ever.
"""

from collections import Counter

from ...model.commands.request import Request
from ...model.ordering.stamp import Stamp

#: A command whose transaction has lost its connection this often is parked, and then tried alone.
LOSSES_TO_PARK = 2
#: Between these losses the database has accepted other writes, so the command is at fault.
LOSSES_TO_REJECT = 5
#: Those that another node goes on to apply are never cleared, so all are forgotten at this many.
MAX_REMEMBERED = 100_000


class Suspects:
    def __init__(self) -> None:
        self._losses: Counter[Stamp] = Counter()

    def blame(self, requests: list[Request]) -> None:
        if len(self._losses) > MAX_REMEMBERED:
            self._losses.clear()
        self._losses.update([request.stamp for request in requests])

    def clear(self, requests: list[Request]) -> None:
        for request in requests if self._losses else ():
            del self._losses[request.stamp]

    def split(self, requests: list[Request]) -> tuple[list[Request], list[Request]]:
        """Those that can share a transaction, and the suspects, the least suspect first."""
        if not self._losses:
            return requests, []
        usual = [each for each in requests if self._losses[each.stamp] < LOSSES_TO_PARK]
        suspects = [each for each in requests if self._losses[each.stamp] >= LOSSES_TO_PARK]
        return usual, sorted(suspects, key=lambda each: self._losses[each.stamp])

    def is_at_fault(self, request: Request) -> bool:
        return self._losses[request.stamp] >= LOSSES_TO_REJECT
