"""What a schedule may say, and its canonical form."""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from msgspec import json
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ..errors import Invalid
from ..validation import AnyCase, Input
from .business_days import BusinessDays
from .cron import parse_cron, tidy_cron
from .durations import Duration, format_duration
from .times import SMALLEST_NUMBER, Time, format_time, parse_time
from .units import MINUTE
from .zones import Timezone, parse_timezone

SHORTEST_EVERY = 100

_KINDS = ("after", "at", "every", "cron")
#: Most schedules are one of these, and have no second field to disagree with.
_PLAIN_ONE_SHOTS = ({"after"}, {"at"})
_TIMES = ("at", "start_at", "end_at")
_DURATIONS = ("after", "every", "jitter", "grace")

_Business = Annotated[
    BusinessDays | None,
    BeforeValidator(
        lambda given: {} if given is True else None if given is False else given,
        json_schema_input_type=bool | BusinessDays | None,
    ),
]


class ScheduleFields(Input):
    after: Duration | None = Field(default=None, description="Once, this long after the command.")
    at: Time | None = Field(default=None, description="Once, at this time.")
    every: Duration | None = Field(default=None, description="Repeatedly, on a fixed grid.")
    cron: Annotated[str, AfterValidator(tidy_cron)] | None = Field(
        default=None, description="Repeatedly: five cron fields, or six with seconds first."
    )
    timezone: Timezone = Field(default="UTC", description="An IANA name.")
    start_at: Time | None = Field(default=None, description="The earliest time, inclusive.")
    end_at: Time | None = Field(default=None, description="The latest time, inclusive.")
    max_runs: Annotated[int, Field(strict=True, ge=1, lt=2**31)] | None = Field(
        default=None, description="Finish after this many fires."
    )
    jitter: Duration = Field(default=0, description="Delay each fire by up to this long.")
    misfire: Annotated[Literal["once", "all", "skip"], AnyCase] = Field(
        default="once", description="What to do about times that were missed."
    )
    grace: Duration = Field(default=MINUTE, description="How late a time may be under skip.")
    short_months: Annotated[Literal["last"], AnyCase] | None = Field(
        default=None, description="A cron day that a month lacks becomes its last day."
    )
    business_days: _Business = Field(default=None, description="Keep to open days.")

    @model_validator(mode="before")
    @classmethod
    def _read(cls, given: Any) -> Any:
        """Settle what one field means for the reading of another."""
        if not isinstance(given, dict):
            if isinstance(given, cls):
                return given
            raise ValueError('expected an object such as {"after": "15m"} or {"cron": "0 9 * * *"}')
        given = {name: value for name, value in given.items() if value is not None}
        if "timezone" in given:
            zone = _within("timezone", parse_timezone, given["timezone"])
            for name in given.keys() & _TIMES:
                given[name] = format_time(_within(name, parse_time, given[name], zone))
        if "every" in given:
            business = given.get("business_days")
            if business is True:
                given["business_days"] = {"roll": "skip"}
            elif isinstance(business, dict) and business.get("roll") is None:
                given["business_days"] = business | {"roll": "skip"}
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = self.__pydantic_fields_set__
        if given in _PLAIN_ONE_SHOTS:
            return self
        kinds = [kind for kind in _KINDS if kind in given]
        if not kinds:
            raise Invalid("", "give one of after, at, every and cron")
        if len(kinds) > 1:
            raise Invalid(kinds[1], f"cannot go with {kinds[0]}; give only one of them")
        if self.every is None and self.cron is None:
            self._check_one_shot()
        else:
            self._check_repeating()
        if self.short_months and self.cron is None:
            raise Invalid("short_months", "applies only to cron")
        if self.grace != MINUTE and self.misfire != "skip":
            raise Invalid("grace", 'applies only with "misfire": "skip"')
        if not self.grace:
            raise Invalid("grace", "must be above 0, or every time would be dropped as late")
        return self

    def _check_one_shot(self) -> None:
        for name, harmless in (("start_at", None), ("end_at", None), ("max_runs", 1)):
            if self.__dict__[name] not in (None, harmless):
                raise Invalid(name, "applies only to every and cron; after and at fire once")

    def _check_repeating(self) -> None:
        if self.cron is not None:
            _within("cron", parse_cron, self.cron, bool(self.short_months))
        if self.every is not None:
            if self.every < SHORTEST_EVERY:
                raise Invalid("every", f"must be at least {SHORTEST_EVERY} ms; a number is in ms")
            if self.business_days and self.business_days.roll != "skip":
                raise Invalid("business_days.roll", "every can only skip; use cron to roll")
        if self.end_at is not None and self.end_at < (self.start_at or 0):
            raise Invalid("end_at", "is before start_at, so the schedule can never fire")

    @cached_property
    def text(self) -> str:
        """Canonical JSON: all the spellings of one schedule give the same text."""
        fields = self._without_defaults()
        for name, value in fields.items():
            if name in _TIMES and value < SMALLEST_NUMBER:  # It would be taken for seconds.
                fields[name] = format_time(value)
        return json.encode(fields).decode()

    def as_json(self) -> dict[str, Any]:
        """The form for people to read. It validates back to the same `text`."""
        fields = self._without_defaults()
        for name in fields.keys() & _TIMES:
            fields[name] = format_time(fields[name])
        for name in fields.keys() & _DURATIONS:
            fields[name] = format_duration(fields[name])
        return {name: fields[name] for name in _DEFAULTS if name in fields}

    def _without_defaults(self) -> dict[str, Any]:
        values, fields = self.__dict__, {}
        for name in sorted(self.__pydantic_fields_set__):
            if values[name] != _DEFAULTS[name]:
                fields[name] = values[name]
        if self.business_days:
            rules = self.business_days.model_dump(mode="json", exclude_defaults=True)
            fields["business_days"] = rules or True
        return fields


_DEFAULTS = {name: field.default for name, field in ScheduleFields.model_fields.items()}


def _within(field: str, parse: Callable[..., Any], *arguments: object) -> Any:
    try:
        return parse(*arguments)
    except ValueError as error:
        raise Invalid(field, str(error)) from None
