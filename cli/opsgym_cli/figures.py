"""Numbers as people read them."""

from opsgym.statistics import Interval
from opsgym.types import DIGITS


def _places(value: float, least: int) -> int:
    """Enough that what is short of perfect does not read as 1, nor what is above nothing as 0."""
    gap = round(min(abs(value), 1 - abs(value)), DIGITS)
    return next(places for places in range(least, DIGITS + 1) if gap <= 0 or gap >= float(f"1e-{places}"))


def number(value: float | None, places: int = 3) -> str:
    return "-" if value is None else f"{value:,.{_places(value, places)}f}"


def signed(value: float, places: int = 3) -> str:
    return f"{value:+,.{_places(value, places)}f}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.{_places(share, 2) - 2}%}"


def whole(count: int | None) -> str:
    return "-" if count is None else f"{count:,}"


def score_range(interval: Interval | None) -> str:
    return " to ".join(number(each, 2) for each in interval) if interval else "-"


def percent_range(interval: Interval | None) -> str:
    return " to ".join(map(percent, interval)) if interval else "-"


def signed_range(interval: Interval) -> str:
    return " to ".join(map(signed, interval))
