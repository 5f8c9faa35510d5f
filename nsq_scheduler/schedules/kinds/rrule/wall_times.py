"""A rule as clock readings, before any zone. It is worked out a day at a time, from any day."""

from bisect import bisect_left, bisect_right
from itertools import groupby

from ...terms import Terms
from ...units import DAY, LAST_TIME, SECOND, YEAR, date_of
from .agenda import Agenda, Listed, united
from .pattern import Clock, Days, chosen
from .rule import SEARCH_YEARS, Rule

#: The last time of a COUNT is found by counting, so it must be near.
COUNT_YEARS = 100


class RuleWallTimes:
    def __init__(self, rule: Rule, schedule: Terms) -> None:
        zone, start_at = schedule.zone, schedule.start_at
        self.rule = rule
        self._business = schedule.business_days
        self._start = 0 if start_at is None else -(-zone.wall(start_at) // SECOND) * SECOND
        self.days = Days.of(rule, self._start, bool(schedule.short_months))
        self.clock = Clock.of(rule, self._start)
        #: The earliest and the latest reading that the rule itself can give.
        self._earliest = -DAY if start_at is None else zone.reached(start_at - 1) + 1
        self._latest = LAST_TIME + DAY
        if until := rule.until:
            end = until.reading + (DAY - 1) * until.is_day
            self._latest = zone.reached(end) if until.is_utc else end
        elif rule.limit:
            self._latest = self._nth(rule.limit)
        self._listed = None
        if rule.exdates or rule.rdates:
            self._listed = Listed(rule, zone, self.clock, self._earliest)

    def first_from(self, wall: int) -> int | None:
        first = wall // DAY
        for day, times in self._firing(first, first + SEARCH_YEARS * YEAR // DAY):
            index = bisect_left(times, wall - day * DAY)
            if index < len(times):
                return day * DAY + times[index]
        return None

    def count(self, start: int, end: int) -> int:
        if start >= end:
            return 0
        return sum(
            bisect_left(times, end - day * DAY) - bisect_left(times, start - day * DAY)
            for day, times in self._firing(start // DAY, end // DAY)
        )

    def _firing(self, first: int, last: int) -> Agenda:
        """At least the days from `first` to `last`, after closed ones have been moved."""
        if not (business := self._business):
            return self._wanted(first, last)
        wanted = self._wanted(*business.sources(first, last))
        moved = ((business.move_day(day), times) for day, times in wanted)
        return united((day, times) for day, times in moved if day is not None)

    def _wanted(self, first: int, last: int) -> Agenda:
        """The rule's times, with RDATE and without EXDATE."""
        agenda = self._recurring(first, last)
        return self._listed.apply(agenda, first, last) if self._listed else agenda

    def _recurring(self, first: int, last: int) -> Agenda:
        first, last = max(first, self._earliest // DAY), min(last, self._latest // DAY)
        if first > last:
            return
        walk = self._by_day if self.rule.period <= DAY else self._by_period
        for day, times in walk(first, last):
            if first < day < last:
                yield day, times
            elif first <= day <= last:
                low = bisect_left(times, self._earliest - day * DAY)
                high = bisect_right(times, self._latest - day * DAY)
                yield day, times if high - low == len(times) else times[low:high]

    def _by_day(self, first: int, last: int) -> Agenda:
        table, step = self.clock.by_phase(), self.clock.step
        begin = self._start - self._start % self.clock.period
        for day in self.days.between(first, last):
            if times := table.get((begin - day * DAY) % step):
                yield day, times

    def _by_period(self, first: int, last: int) -> Agenda:
        rule, times = self.rule, self.clock.by_phase()[0]
        # BYSETPOS counts within a period, so it needs the whole of the first and the last.
        margin = rule.period // DAY if rule.bysetpos else 0
        begin = self._period_of(self._start // DAY)
        for period, group in groupby(
            self.days.between(first - margin, last + margin), self._period_of
        ):
            if (period - begin) % rule.interval:
                continue
            if not rule.bysetpos:
                yield from ((day, times) for day in group)
                continue
            days = list(group)
            picks = [divmod(i, len(times)) for i in chosen(rule.bysetpos, len(days) * len(times))]
            yield from united((days[day], [times[time]]) for day, time in picks)

    def _period_of(self, day: int) -> int:
        if self.rule.freq == "WEEKLY":
            return (day + 3 - self.rule.wkst) // 7  # Day 0 is a Thursday.
        date = date_of(day)
        return date.year if self.rule.freq == "YEARLY" else date.year * 12 + date.month

    def _nth(self, count: int) -> int:
        first, left = self._earliest // DAY, count
        for day, times in self._recurring(first, first + COUNT_YEARS * YEAR // DAY):
            if left <= len(times):
                return day * DAY + times[left - 1]
            left -= len(times)
        if left == count:
            return self._earliest - 1
        raise ValueError(f"COUNT is not reached within {COUNT_YEARS} years; leave it out")
