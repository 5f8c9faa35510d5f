"""Days with their times, and what RDATE and EXDATE do to them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from itertools import groupby
from operator import itemgetter

from ...units import DAY
from ...zones import Zone
from .pattern import Clock
from .rule import Rule

#: Days in order, each with its times of day in order.
Agenda = Iterator[tuple[int, Sequence[int]]]


def united(agenda: Iterable[tuple[int, Sequence[int]]]) -> Agenda:
    """Join the entries that are for the same day."""
    for day, group in groupby(agenda, itemgetter(0)):
        *others, most = sorted((times for _, times in group), key=len)
        # Mostly they are the same, but for a day that the rule's start or end has cut short.
        extra = [t for t in others if t is not most and t not in (most[: len(t)], most[-len(t) :])]
        yield day, sorted(set(most).union(*extra)) if extra else most


class Listed:
    def __init__(self, rule: Rule, zone: Zone, clock: Clock, earliest: int) -> None:
        usual = clock.by_phase().get(0, ()) if rule.period >= DAY else ()
        if len(usual) != 1 and any(date.is_day for date in rule.rdates):
            raise ValueError("an RDATE needs a time, unless the rule has exactly one a day")
        added = [date.wall(zone) + (usual[0] if date.is_day else 0) for date in rule.rdates]
        if min(added, default=earliest) < earliest:
            raise ValueError("an RDATE is before the start")
        self._added = _by_day(added)
        self._excluded = _by_day(date.wall(zone) for date in rule.exdates if not date.is_day)
        self._excluded_days = {date.reading // DAY for date in rule.exdates if date.is_day}

    def apply(self, agenda: Agenda, first: int, last: int) -> Agenda:
        added = [(day, sorted(on)) for day, on in self._added.items() if first <= day <= last]
        for day, times in united(merge(agenda, added, key=itemgetter(0))):
            if day in self._excluded:
                times = [time for time in times if time not in self._excluded[day]]
            if day not in self._excluded_days:
                yield day, times


def _by_day(walls: Iterable[int]) -> dict[int, set[int]]:
    days = defaultdict(set)
    for wall in sorted(walls):
        days[wall // DAY].add(wall % DAY)
    return days
