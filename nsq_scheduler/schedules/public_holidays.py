"""Public holidays. The `holidays` package loads only once a schedule names some."""

from functools import lru_cache

from ..validation import unknown
from .units import day_of


def parse_region(written: str) -> str:
    """The canonical form of a country code, or country and subdivision, such as "DE-BY"."""
    import holidays
    from holidays.registry import COUNTRIES

    code, dash, part = written.strip().upper().replace("_", "-").partition("-")
    country = next((codes[1] for codes in COUNTRIES.values() if code in codes[1:]), None)
    if country is None:
        raise ValueError(f'unknown country {code[:20]!r}; expected a code such as "US" or "DE-BY"')
    if not dash:
        return country
    parts = {name.upper(): name for name in holidays.country_holidays(country).subdivisions}
    if part not in parts:
        raise ValueError(unknown(f"subdivision of {country}", part, parts.values()))
    return f"{country}-{parts[part]}"


@lru_cache(maxsize=2048)
def holidays_in(region: str, year: int) -> frozenset[int]:
    """The day numbers of a canonical region's holidays, observed days included."""
    import holidays

    if year > holidays.HolidayBase.end_year:
        return frozenset()
    country, _, part = region.partition("-")
    return frozenset(map(day_of, holidays.country_holidays(country, part or None, years=year)))
