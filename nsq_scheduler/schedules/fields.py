"""What a schedule may say, and how that is checked."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictStr, model_validator

from ..errors import Invalid
from ..validation import AnyCase, Input
from .business_days import BusinessDays
from .durations import Duration
from .kinds import KINDS
from .kinds.cron.expression import tidy_cron
from .kinds.rrule.lines import read_pasted
from .kinds.rrule.rule import parse_rule
from .times import (
    EndTime,
    Time,
    format_time,
    is_date,
    is_zero_time,
    parse_end_time,
    parse_time,
    zone_in,
)
from .units import DAY, MINUTE
from .window import Window
from .zones import Timezone, parse_timezone, zone_named

_KINDS = ("after", "at", *KINDS)
TIMES = ("at", "start_at", "end_at")
DURATIONS = ("after", "every", "jitter", "grace", "max_wait")

_Business = Annotated[
    BusinessDays | None,
    BeforeValidator(
        lambda given: {} if given is True else None if given is False else given,
        json_schema_input_type=bool | BusinessDays | None,
    ),
]


class ScheduleFields(Input, title="Schedule"):
    """When a timer fires. Give exactly one of after, at, every, cron and rrule."""

    after: Duration | None = Field(default=None, description="Once, this long after the command.")
    max_wait: Duration | None = Field(
        default=None, description="With after: fire this long after the first start, at the latest."
    )
    at: Time | None = Field(default=None, description="Once, at this time.")
    every: Duration | None = Field(default=None, description="Repeatedly, on a fixed grid.")
    cron: Annotated[str, AfterValidator(tidy_cron)] | None = Field(
        default=None, description="Repeatedly: five cron fields, or six with seconds first."
    )
    rrule: StrictStr | None = Field(
        default=None, description="Repeatedly: an RFC 5545 rule, anchored at start_at."
    )
    timezone: Timezone = Field(default="UTC", description="An IANA or Windows name.")
    start_at: Time | None = Field(default=None, description="The earliest time, inclusive.")
    end_at: EndTime | None = Field(
        default=None, description="The latest time, inclusive. A date alone is all of that day."
    )
    max_runs: Annotated[int, Field(strict=True, ge=1, lt=2**31)] | None = Field(
        default=None, description="Finish after this many fires."
    )
    jitter: Duration = Field(default=0, description="Delay each fire by up to this long.")
    misfire: Annotated[Literal["once", "all", "skip"], AnyCase] = Field(
        default="once", description="What to do about times that were missed."
    )
    grace: Duration = Field(default=MINUTE, description="How late a time may be under skip.")
    short_months: Annotated[Literal["last"], AnyCase] | None = Field(
        default=None, description="A day that a month lacks becomes its last day."
    )
    business_days: _Business = Field(default=None, description="Keep to open days.")
    window: Window | None = Field(default=None, description="Keep to these hours of the day.")

    @model_validator(mode="before")
    @classmethod
    def _read(cls, given: Any) -> Any:
        """Fill in what one field implies for another, such as the zone of a time."""
        if not isinstance(given, dict):
            raise ValueError('expected an object such as {"after": "15m"} or {"cron": "0 9 * * *"}')
        given = _without_zero_values(given)
        if "timezone" in given:
            given["timezone"] = _within("timezone", parse_timezone, given["timezone"])
        only_skips = "every" in given
        if isinstance(given.get("rrule"), str):
            given |= _rule_fields(given)
            only_skips = parse_rule(given["rrule"]).drifts
        for name in given.keys() & TIMES:
            zone = given.get("timezone")
            if not zone and name != "at" and is_date(given[name]):
                zone = "UTC"  # A bound that is a date is one of the schedule's own days.
            if zone:
                parse = parse_end_time if name == "end_at" else parse_time
                given[name] = format_time(_within(name, parse, given[name], zone))
        if isinstance(given.get("window"), str):
            given["window"] = {"hours": given["window"]}
        business = given.get("business_days")
        if isinstance(business, dict) and "" in business.values() and not any(business.values()):
            # Go sends this for a struct that was never set, and for one that asks for defaults.
            raise Invalid("business_days", "every field is empty; give true, or leave it out")
        if only_skips:
            for name in ("business_days", "window"):
                rules = {} if given.get(name) is True else given.get(name)
                if isinstance(rules, dict) and not rules.get("roll"):
                    given[name] = rules | {"roll": "skip"}
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = self.__pydantic_fields_set__
        kinds = [kind for kind in _KINDS if kind in given]
        if not kinds:
            raise Invalid("", "give one of after, at, every, cron and rrule")
        if len(kinds) > 1:
            raise Invalid(kinds[1], f"cannot go with {kinds[0]}; give only one of them")
        if kinds[0] not in KINDS:
            self._check_one_shot()
        if self.max_wait is not None:
            if self.after is None:
                raise Invalid("max_wait", "applies only to after")
            if self.max_wait < self.after:
                raise Invalid("max_wait", "is shorter than after")
        if self.end_at is not None and self.end_at < (self.start_at or 0):
            raise Invalid("end_at", "is before start_at, so the schedule can never fire")
        if self.grace != MINUTE and self.misfire != "skip":
            raise Invalid("grace", 'applies only with "misfire": "skip"')
        if not self.grace:
            raise Invalid("grace", "must be above 0, or every time would be dropped as late")
        return self

    def _check_one_shot(self) -> None:
        for name, harmless in (("start_at", None), ("end_at", None), ("max_runs", 1)):
            if self.__dict__[name] not in (None, harmless):
                raise Invalid(name, "applies only to every, cron and rrule; after and at fire once")
        if self.short_months:
            raise Invalid("short_months", "applies only to cron and rrule")

    def canonical(self) -> dict[str, Any]:
        """The arguments of the `Schedule` that this means."""
        values = self.__dict__
        fields = {name: values[name] for name in self.__pydantic_fields_set__}
        if business := fields.pop("business_days", None):
            fields["calendar"] = business.model_dump_json(exclude_defaults=True)
        if window := fields.pop("window", None):
            fields["window"] = window.model_dump_json(exclude_defaults=True)
        return fields


def _refuse_gap(start: object, timezone: str) -> None:
    """Such a start moves to the end of the gap, and would take every later time with it."""
    time, zone = _within("start_at", parse_time, start, timezone), zone_named(timezone)
    if zone.offset(time - 1) < zone.offset(time) and parse_time(start, "UTC") not in (
        time,
        zone.wall(time),
    ):
        raise Invalid("start_at", "the clocks skip this time; give BYHOUR and BYMINUTE too")


_NAMES = frozenset(ScheduleFields.model_fields)


def _rule_fields(given: dict[str, Any]) -> dict[str, Any]:
    """The canonical rule, and the fields that its DTSTART stands for."""
    start, zone = given.get("start_at"), given.get("timezone")
    pasted = _within(
        "rrule", read_pasted, given["rrule"], zone or _within("start_at", zone_in, start)
    )
    rule, zone = _within("rrule", parse_rule, pasted.text), pasted.timezone
    fields = {"rrule": pasted.text} | ({"timezone": zone} if zone else {})
    if pasted.start:
        time = _within("rrule", parse_time, pasted.start, zone or "UTC")
        if start is not None and _within("start_at", parse_time, start, zone) != time:
            raise Invalid("start_at", "differs from the rule's DTSTART; give only one of them")
        start = pasted.start
        fields["start_at"] = format_time(time)
    if zone and start and rule.period >= DAY and not (rule.byhour and rule.byminute):
        _refuse_gap(start, zone)
    return fields


def _without_zero_values(given: dict[str, Any]) -> dict[str, Any]:
    """Languages with fixed structs send null, "", 0 or year 1 for a field that is left out."""
    kept = {name: value for name, value in given.items() if not _is_unset(name, value)}
    if given.get("misfire") == "skip" and given.get("grace") == "0s":
        kept["grace"] = "0s"  # Meant, and to be refused.
    if kept.keys().isdisjoint(_KINDS):
        # A zero `after` is "right away", and a zero `every` deserves its own message.
        for name in ("after", "every"):
            if given.get(name) not in (None, ""):
                return kept | {name: given[name]}
    return kept


def _is_unset(name: str, value: object) -> bool:
    if name not in _NAMES:
        return False
    if name in TIMES and is_zero_time(value):
        return True
    if name == "window" and isinstance(value, dict) and value.keys() == {"hours", "roll"}:
        return not any(value.values())
    return value in (None, "", 0, "0s") and (value is not False or name == "business_days")


def _within(field: str, parse: Callable[..., Any], *arguments: object) -> Any:
    try:
        return parse(*arguments)
    except ValueError as error:
        raise Invalid(field, str(error)) from None
