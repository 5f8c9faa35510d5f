"""The holidays of countries and markets. The `holidays` package loads only once one is named."""

import warnings
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from ..validation import unknown
from .days import by_year
from .units import day_of

if TYPE_CHECKING:
    from holidays import HolidayBase

#: What a bare code closes. `de_facto` days, such as Christmas Eve in Sweden, are days off too.
_USUAL_CATEGORIES = ("public", "de_facto")


class Year(NamedTuple):
    #: By day number, observed days included.
    names: Mapping[int, str]
    #: The same days as a set; see `days`.
    days: int
    #: Weekend days that are worked, to make up for a bridge day.
    make_up_days: int


def parse_region(written: str) -> str:
    """The canonical form of a code such as "US", "DE-BY", "NYSE" or "SE/bank"."""
    place, slash, category = (word.strip() for word in written.partition("/"))
    name, dash, part = place.upper().replace("_", "-").partition("-")
    code = _codes().get(name)
    if code is None:
        expected = 'expected a code such as "US", "DE-BY" or "NYSE"'
        raise ValueError(f"unknown country or market {name[:20]!r}; {expected}")
    region = code
    if dash:
        parts = {name.upper(): name for name in _calendar(code).subdivisions}
        if part not in parts:
            raise ValueError(unknown(f"subdivision of {code}", part, parts.values()))
        region += f"-{parts[part]}"
    if slash:
        known = _calendar(code).supported_categories
        if category.lower() not in known:
            raise ValueError(unknown(f"category for {code}", category, known))
        region += f"/{category.lower()}"
    return region


def subdivisions(region: str) -> list[str]:
    """The codes that name parts of a region. They have holidays that the whole lacks."""
    code = region.partition("/")[0]
    return [] if "-" in code else [f"{code}-{part}" for part in _calendar(code).subdivisions]


def is_market(region: str) -> bool:
    return hasattr(type(_calendar(_code_of(region))), "market")


def makes_up_days(region: str) -> bool:
    return _calendar(_code_of(region)).has_substituted_holidays and not is_market(region)


@lru_cache(maxsize=2048)
def holidays_in(region: str, year: int) -> Year:
    from holidays import HolidayBase

    if year > HolidayBase.end_year:
        return Year({}, 0, 0)
    place, _, category = region.partition("/")
    code, _, part = place.partition("-")
    wanted = {category} if category == "public" else {category, *_USUAL_CATEGORIES}
    categories = wanted.intersection(_calendar(code).supported_categories)
    found = _load(code, subdiv=part or None, years=year, categories=categories, language="en_US")
    names = {day_of(date): name for date, name in found.items()}
    make_up_days = by_year(map(day_of, found.weekend_workdays))
    return Year(names, by_year(names).get(year, 0), make_up_days.get(year, 0))


def _code_of(region: str) -> str:
    return region.partition("/")[0].partition("-")[0]


@cache
def _calendar(code: str) -> "HolidayBase":
    return _load(code)


def _load(code: str, **options: Any) -> "HolidayBase":
    import holidays

    with warnings.catch_warnings(action="ignore"):  # Of years past the end of a lunar calendar.
        return getattr(holidays, code)(**options)  # type: ignore[no-any-return]


@cache
def _codes() -> dict[str, str]:
    """A country goes by its two letters. A market keeps the code that people know it by."""
    from holidays.registry import COUNTRIES, FINANCIAL

    markets = {code.upper(): code for codes in FINANCIAL.values() for code in codes}
    return markets | {code: codes[1] for codes in COUNTRIES.values() for code in codes[1:]}
