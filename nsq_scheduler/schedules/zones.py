"""Time zones. A wall time is a clock reading, held as milliseconds as though it were UTC."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator

from .units import DAY, EPOCH, MILLISECOND, SECOND

#: No clock change moves the time by more than this.
WIDEST_CHANGE_MS = DAY
#: No zone changes its clocks twice within this time, so samples this far apart miss nothing.
_STEADY_MS = 4 * DAY


class Change(NamedTuple):
    """The instant at which a zone's offset from UTC changes."""

    at: int
    old: int
    new: int


class Zone:
    def __init__(self, name: str) -> None:
        # The tzdata package rather than the host's files, so that all nodes agree.
        with files("tzdata").joinpath(f"zoneinfo/{name}").open("rb") as rules:
            self._rules = ZoneInfo.from_file(rules, name)

    def offset(self, time: int) -> int:
        local = datetime.fromtimestamp(time // SECOND, self._rules)
        return self._offset_of(local)

    def wall(self, time: int) -> int:
        return time + self.offset(time)

    def instant(self, wall: int) -> int:
        """When clocks first reach `wall`: the end of a gap, or the first pass of a repeat."""
        time = wall - self._offset_of(EPOCH + wall * MILLISECOND)
        if self.wall(time) == wall:
            return time
        return next(self.changes(time - WIDEST_CHANGE_MS, time)).at

    def reached(self, time: int) -> int:
        """The latest reading so far. In a repeated hour's second pass, that is not the present."""
        offset, before = self.offset(time), self.offset(time - WIDEST_CHANGE_MS)
        if before <= offset:
            return time + offset
        change = next(self.changes(time - WIDEST_CHANGE_MS, time))
        return max(time + offset, change.at + change.old - 1)

    def changes(self, after: int, until: int) -> Iterator[Change]:
        old = self.offset(after)
        for start in range(after, until, _STEADY_MS):
            end = min(start + _STEADY_MS, until)
            new = self.offset(end)
            if new != old:
                seconds = range(start - start % SECOND, end + 1, SECOND)
                index = bisect_left(seconds, True, key=lambda t: self.offset(t) == new)
                yield Change(seconds[index], old, new)
                old = new

    def spans(self, after: int, until: int) -> Iterator[tuple[int, int, int]]:
        """The readings later than `after` and up to `until`, for each offset that is in force.

        Each is a first reading, an end that is not included, and the offset.
        """
        start = after + 1
        offset = self.offset(start)
        for change in self.changes(start, until):
            yield start + offset, change.at + offset, offset
            start, offset = change.at, change.new
        yield start + offset, until + 1 + offset, offset

    def _offset_of(self, local: datetime) -> int:
        offset = self._rules.utcoffset(local)
        assert offset is not None
        return offset.days * DAY + offset.seconds * SECOND


#: The zone of a canonical name.
zone_named = cache(Zone)


def parse_timezone(value: object) -> str:
    """The IANA spelling of an IANA or Windows name. Raises ValueError with the cause."""
    expected = 'expected an IANA name such as "Europe/Berlin" or "UTC"'
    if not isinstance(value, str):
        raise ValueError(expected)
    names = _names()
    shown = " ".join(value[:200].split())[:60]
    key = _key(shown)
    if key in names:
        return names[key]
    if key in (windows := _windows_names()):
        return windows[key]
    names = names | windows
    nearest = [name for name in names if name.endswith(f"/{key}")]
    nearest = nearest or get_close_matches(key, names, n=1, cutoff=0.8)
    # Etc/GMT+2 is two hours behind UTC: never offer it to someone who wrote an offset.
    if nearest and "GMT" not in names[nearest[0]]:
        raise ValueError(f"unknown time zone {shown!r}; did you mean {names[nearest[0]]!r}?")
    raise ValueError(f"unknown time zone {shown!r}; {expected}")


def known_zone(word: str) -> str | None:
    """The IANA spelling, if the word is a zone's name."""
    return _names().get(_key(word))


def _key(name: str) -> str:
    return "".join(name.lower().replace("_", " ").split())


@cache
def _windows_names() -> dict[str, str]:
    """Such as "W. Europe Standard Time", which Outlook and .NET write. The table is CLDR's."""
    from tzlocal.windows_tz import win_tz

    return {_key(name): zone for name, zone in win_tz.items()}


@cache
def _names() -> dict[str, str]:
    return {_key(name): name for name in files("tzdata").joinpath("zones").read_text().split()}


Timezone = Annotated[str, BeforeValidator(parse_timezone)]
