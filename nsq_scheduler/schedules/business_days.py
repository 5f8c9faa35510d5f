"""What `business_days` may say. `open_days` works out what it means."""

import re
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from ..errors import Invalid
from ..validation import AnyCase, Input, unknown
from .public_holidays import parse_region
from .words import DAY_NAMES, SHORT_DAY_NAMES

MAX_DATES = 1000
MAX_REGIONS = 10
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def _parse_weekday(written: str) -> str:
    word = written.strip().lower()
    if len(word) < 3 or not any(name.lower().startswith(word) for name in DAY_NAMES):
        raise ValueError(unknown("day", written, SHORT_DAY_NAMES))
    return word[:3]


def _parse_date(value: object) -> str:
    text = str(value).strip() if isinstance(value, str | date) else ""
    if not _DATE.fullmatch(text):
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
        return tuple(name for name in SHORT_DAY_NAMES if name in names)

    @model_validator(mode="after")
    def _not_both(self) -> Self:
        if both := set(self.open).intersection(self.closed):
            raise Invalid("open", f"{min(both)} is also listed as closed")
        return self
