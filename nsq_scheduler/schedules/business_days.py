"""Which days are open, and where a time on a closed day goes."""

import re
from collections.abc import Callable, Sequence
from datetime import date
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from ..errors import Invalid
from ..validation import AnyCase, Input, unknown
from .public_holidays import holidays_in, parse_region
from .units import DAY, date_of, day_of, weekday_of
from .zones import Zone

MAX_CLOSED = 1000
DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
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


class BusinessDays(Input):
    """The days on which a schedule may fire."""

    roll: Annotated[Literal["next", "previous", "skip"], AnyCase] = Field(
        default="next", description="What becomes of a time on a closed day."
    )
    weekend: tuple[Annotated[str, AfterValidator(_parse_weekday)], ...] = Field(
        default=("sat", "sun"), description="The days closed every week."
    )
    holidays: Annotated[str, AfterValidator(parse_region)] | None = Field(
        default=None, description='Whose public holidays are closed, such as "US" or "DE-BY".'
    )
    closed: tuple[Annotated[str, BeforeValidator(_parse_date)], ...] = Field(
        default=(), description="Other closed dates, as YYYY-MM-DD."
    )

    @model_validator(mode="before")
    @classmethod
    def _read(cls, given: Any) -> Any:
        if isinstance(given, cls):
            return given
        if not isinstance(given, dict):
            raise ValueError('expected true, false or an object such as {"holidays": "US"}')
        for name in ("weekend", "closed"):
            items = given.get(name)
            if items not in (None, "") and not isinstance(items, list | tuple | set):
                raise Invalid(name, "expected a list")
            if len(items or ()) > MAX_CLOSED:
                raise Invalid(name, f"can list at most {MAX_CLOSED} days")
        known = cls.model_fields
        return {k: v for k, v in given.items() if v not in (None, "") or k not in known}

    @field_validator("weekend")
    @classmethod
    def _in_week_order(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(names)) == 7:
            raise ValueError("at least one day of the week must be open")
        return tuple(name for name in SHORT_NAMES if name in names)

    @field_validator("closed")
    @classmethod
    def _in_date_order(cls, dates: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(dates)))

    @cached_property
    def _weekend(self) -> frozenset[int]:
        return frozenset(map(SHORT_NAMES.index, self.weekend))

    @cached_property
    def _closed(self) -> frozenset[int]:
        return frozenset(day_of(date.fromisoformat(text)) for text in self.closed)

    @cached_property
    def _closed_years(self) -> frozenset[int]:
        return frozenset(date_of(day).year for day in self._closed)

    def is_open_but_for_holidays(self, day: int) -> bool:
        return weekday_of(day) not in self._weekend and day not in self._closed

    def is_open(self, day: int) -> bool:
        return self.is_open_but_for_holidays(day) and not (
            self.holidays and day in holidays_in(self.holidays, date_of(day).year)
        )

    def _nearest_open(self, day: int, step: int) -> int:
        """`day` if it is open, else the first open day in the direction of `step`."""
        while not self.is_open(day):
            day += step
        return day

    def move(self, time: int, zone: Zone) -> int | None:
        """Where a single time goes, or None if it is skipped."""
        day, clock = divmod(zone.wall(time), DAY)
        if self.is_open(day):
            return time
        if self.roll == "skip":
            return None
        return zone.instant(self._nearest_open(day, self._step) * DAY + clock)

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
