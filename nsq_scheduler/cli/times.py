"""Times as flags give them. `schedules` loads only on use, as it doubles a command's start-up."""

import time
from collections.abc import Callable
from contextlib import suppress

import click

from .options import F


def time_value(text: str) -> str | int:
    """A command line has only text, so here digits are epoch milliseconds."""
    return int(text) if text.isascii() and text.isdigit() else text


def span_time(text: str, flag: str, zone: str = "UTC") -> str:
    """One end of a span: a time, a whole day, or how long ago. For a --due flag, how far ahead."""
    from ..schedules import format_time, parse_duration, parse_end_time, parse_time

    is_end = flag in ("--to", "--until", "--due-until")
    is_ahead = flag.startswith("--due") and not text.endswith(" ago")
    if text[-1:].isalpha():
        with suppress(ValueError):
            length = 0 if text.lower() == "now" else parse_duration(text.removesuffix(" ago"))
            offset = length if is_ahead else -length
            return format_time(max(int(time.time() * 1000) + offset, 0))
    try:
        return format_time((parse_end_time if is_end else parse_time)(time_value(text), zone))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint=flag) from None


def time_flag(flag: str, help: str) -> Callable[[F], F]:
    return click.option(flag, metavar="TIME", type=lambda text: span_time(text, flag), help=help)


def clock_reading(moment: str, zone: str) -> str:
    """The time as the zone's clocks show it, without an offset."""
    from ..schedules import format_time, parse_time
    from ..schedules.zones import zone_named

    return format_time(zone_named(zone).wall(parse_time(moment))).removesuffix("Z")
