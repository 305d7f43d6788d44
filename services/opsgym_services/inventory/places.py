"""The cities that orders and warehouses can be in, and the distances between them."""

import json
import re
from functools import cache
from importlib.resources import files
from math import asin, cos, radians, sin, sqrt

_EARTH_DIAMETER_KM = 12_742
_PLACES = json.loads((files(__package__) / "places.json").read_text("utf-8"))
NAMES: tuple[str, ...] = tuple(_PLACES)


def _words(text: str) -> str:
    return " ".join(re.findall(r"[a-z]+", text.lower().replace(".", ""))) + " "


SPELLINGS = {
    _words(spelling): name
    for name, place in _PLACES.items()
    for spelling in (name.split(",")[0], *place.get("also", ()))
}


def find(text: str) -> str | None:
    """The place that `text` starts with, so that "new york" and "New York City, NY" both work."""
    if text in _PLACES:
        return text
    words = _words(text)
    return next((name for spelling, name in SPELLINGS.items() if words.startswith(spelling)), None)


@cache
def distance_km(start: str, end: str) -> int:
    """The great-circle distance between two of `NAMES`."""
    lat1, lon1, lat2, lon2 = map(radians, (*_PLACES[start]["at"], *_PLACES[end]["at"]))
    haversine = sin((lat2 - lat1) / 2) ** 2 + cos(lat1) * cos(lat2) * sin((lon2 - lon1) / 2) ** 2
    return round(_EARTH_DIAMETER_KM * asin(sqrt(haversine)))
