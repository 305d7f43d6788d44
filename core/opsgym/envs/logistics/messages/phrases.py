"""Compiles the phrases of phrases.toml, which can name the catalogue's cities, carriers, products and warehouses."""

import re

from opsgym.envs.shared.data_files import load
from opsgym.envs.shared.prose_checks import WORDS, Patterns, WordPattern
from opsgym_services.inventory import places

PHRASES = load("logistics", "phrases.toml")
CITIES = {spelling.strip(): name for spelling, name in places.SPELLINGS.items()}

_CATALOGUE = load("logistics", "catalogue.toml")
SITES: dict[str, str] = {
    name.lower(): site for site, city in _CATALOGUE["warehouses"].items() for name in (site, city.partition(",")[0])
}
"""Each warehouse's id, by that id and by its city."""

PARTS: dict[str, Patterns] = {
    **WORDS["parts"],
    **PHRASES["parts"],
    "not_yet": WORDS["not_yet"],
    "refund_made": WORDS["refund_made"],
    "city": [re.escape(each) for each in (*CITIES, *PHRASES["other_cities"])],
    "carrier": [each.split()[0].lower() for each in _CATALOGUE["carriers"]],
    "product": ["(?:{} )?{}s?".format(*name.split()) for name, *_ in _CATALOGUE["products"].values()],
    "site": list(SITES),
}


def phrase(patterns: Patterns) -> WordPattern:
    return WordPattern(patterns, PARTS)


def count(word: str) -> int:
    """The value of a %count%."""
    return int(word) if word.isdigit() else int(WORDS["numbers"]["one" if word == "a" else word])
