"""Which days are open, and where a time on a closed day goes."""

import re
from collections.abc import Callable, Sequence
from datetime import date
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from ..errors import Invalid
from ..validation import AnyCase, Input, unknown
from .public_holidays import makes_up_days, parse_region, year_of
from .units import DAY, date_of, day_of, weekday_of
from .words import DAY_NAMES
from .zones import Zone

MAX_DATES = 1000
MAX_REGIONS = 10
SHORT_NAMES = tuple(name[:3].lower() for name in DAY_NAMES)


def _parse_weekday(written: str) -> str:
    word = written.strip().lower()
    if len(word) < 3 or not any(name.lower().startswith(word) for name in DAY_NAMES):
        raise ValueError(unknown("day", written, SHORT_NAMES))
    return word[:3]


def _parse_date(value: object) -> str:
    text = str(value).strip() if isinstance(value, str | date) else ""
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        raise ValueError('expected a date such as "2027-12-24"')
    return date.fromisoformat(text).isoformat()


def _parse_regions(given: object) -> str | tuple[str, ...] | None:
    """One region is text, however it was given."""
    words = given.split(",") if isinstance(given, str) else given
    if not isinstance(words, list | tuple) or not all(isinstance(word, str) for word in words):
        raise ValueError('expected a code such as "US", or a list of them')
    if len(words) > MAX_REGIONS:
        raise ValueError(f"can list at most {MAX_REGIONS}")
    regions = tuple(sorted(set(map(parse_region, words))))
    return regions[0] if len(regions) == 1 else regions or None


_Dates = Annotated[
    tuple[Annotated[str, BeforeValidator(_parse_date)], ...],
    AfterValidator(lambda dates: tuple(sorted(set(dates)))),
]


class BusinessDays(Input):
    """The days on which a schedule may fire."""

    roll: Annotated[Literal["next", "previous", "skip"], AnyCase] = Field(
        default="next", description="What becomes of a time on a closed day."
    )
    weekend: tuple[Annotated[str, AfterValidator(_parse_weekday)], ...] = Field(
        default=("sat", "sun"), description="The days closed every week."
    )
    holidays: Annotated[str | tuple[str, ...] | None, BeforeValidator(_parse_regions)] = Field(
        default=None, description='Whose holidays are closed: "US", "DE-BY", "NYSE", or a list.'
    )
    closed: _Dates = Field(default=(), description="Other closed dates, as YYYY-MM-DD.")
    open: _Dates = Field(default=(), description="Dates that are open all the same.")

    @model_validator(mode="before")
    @classmethod
    def _read(cls, given: Any) -> Any:
        if isinstance(given, cls):
            return given
        if not isinstance(given, dict):
            raise ValueError('expected true, false or an object such as {"holidays": "US"}')
        for name in ("weekend", "closed", "open"):
            items = given.get(name)
            if items not in (None, "") and not isinstance(items, list | tuple | set):
                raise Invalid(name, "expected a list")
            if len(items or ()) > MAX_DATES:
                raise Invalid(name, f"can list at most {MAX_DATES} days")
        known = cls.model_fields
        return {k: v for k, v in given.items() if v not in (None, "") or k not in known}

    @field_validator("weekend")
    @classmethod
    def _in_week_order(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(names)) == 7:
            raise ValueError("at least one day of the week must be open")
        return tuple(name for name in SHORT_NAMES if name in names)

    @model_validator(mode="after")
    def _not_both(self) -> Self:
        if both := set(self.open).intersection(self.closed):
            raise Invalid("open", f"{min(both)} is also listed as closed")
        return self

    @cached_property
    def regions(self) -> tuple[str, ...]:
        return (self.holidays,) if isinstance(self.holidays, str) else self.holidays or ()

    @cached_property
    def has_make_up_days(self) -> bool:
        return bool(self.regions) and all(map(makes_up_days, self.regions))

    @cached_property
    def _weekend(self) -> frozenset[int]:
        return frozenset(map(SHORT_NAMES.index, self.weekend))

    @cached_property
    def _closed(self) -> frozenset[int]:
        return frozenset(day_of(date.fromisoformat(text)) for text in self.closed)

    @cached_property
    def _closed_years(self) -> frozenset[int]:
        return frozenset(date_of(day).year for day in self._closed)

    @cached_property
    def _open(self) -> frozenset[int]:
        return frozenset(day_of(date.fromisoformat(text)) for text in self.open)

    def is_open_but_for_holidays(self, day: int) -> bool:
        return weekday_of(day) not in self._weekend and day not in self._closed

    def is_open(self, day: int) -> bool:
        return not self.why_closed(day)

    def why_closed(self, day: int) -> str:
        """Empty if it is open."""
        if day in self._open:
            return ""
        if day in self._closed:
            return "listed as closed"
        if weekday_of(day) in self._weekend and not self._is_made_up(day):
            return DAY_NAMES[weekday_of(day)]
        for region in self.regions:
            if name := year_of(region, date_of(day).year).holidays.get(day):
                return name
        return ""

    def _is_made_up(self, day: int) -> bool:
        """Whether this weekend day is a working day in every region."""
        return self.has_make_up_days and all(
            day in year_of(region, date_of(day).year).make_up_days for region in self.regions
        )

    def _nearest_open(self, day: int, step: int) -> int:
        """`day` if it is open, else the first open day in the direction of `step`."""
        while not self.is_open(day):
            day += step
        return day

    def move_day(self, day: int) -> int | None:
        """Where a day's times go, or None if they are skipped."""
        if self.roll == "skip":
            return day if self.is_open(day) else None
        return self._nearest_open(day, self._step)

    def sources(self, first: int, last: int) -> tuple[int, int]:
        """This span of days, widened to take in the closed days that roll into it."""
        if self.roll == "next":
            first = self._nearest_open(first - 1, -1) + 1
        elif self.roll == "previous":
            last = self._nearest_open(last + 1, 1) - 1
        return first, last

    def move(self, time: int, zone: Zone) -> int | None:
        """Where a single time goes, or None if it is skipped."""
        day, clock = divmod(zone.wall(time), DAY)
        moved = self.move_day(day)
        if moved is None:
            return None
        return time if moved == day else zone.instant(moved * DAY + clock)

    def move_days(self, year: int, wanted_in: Callable[[int], Sequence[int]]) -> list[int]:
        """The days of `year` that fire, given the days wanted in any year. All are in order."""
        if self.roll == "skip":
            return list(filter(self.is_open, wanted_in(year)))
        step = self._step
        # A day can roll in from the neighbouring year, or from beyond a year of closed dates.
        source = year - step
        while not (outside := wanted_in(source)[::step]) and source in self._closed_years:
            source -= step
        moved: list[int] = []
        for day in (*outside[-1:], *wanted_in(year)[::step]):
            if not moved or (day - moved[-1]) * step > 0:
                moved.append(self._nearest_open(day, step))
        return [day for day in moved[::step] if date_of(day).year == year]

    @property
    def _step(self) -> int:
        return -1 if self.roll == "previous" else 1
