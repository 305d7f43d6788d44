"""The answer that a reply gives to each kind of question."""

import re
from collections.abc import Iterable

from opsgym.envs.spatial.bank import WORDING
from opsgym.envs.spatial.geometry import RELATIONS, ZONES
from opsgym.envs.spatial.models import Floor, Question

from .commitment import committed
from .statements import restated
from .words import ITEM, any_of, item_named, marked, own_words

_ID, _ZONE = "ITM-[0-9]{3}", "|".join(ZONES)
_EXACT = dict.fromkeys(RELATIONS, re.compile("(yes|no)")) | {
    "zone": re.compile(f"({_ZONE})"),
    "nearest": re.compile(f"({_ID})"),
    "zone_and_nearest": re.compile(f"Part1=({_ZONE}), Part2=({_ID})"),
    "move": re.compile(f"({_ID}|none)"),
}
_YES_NO, _ZONES = any_of(WORDING["yes_no"]), any_of(WORDING["zones"])
_ITEMS, _ITEMS_OR_NONE = any_of(ITEM), any_of(ITEM | WORDING["items"])
# The item in "ITM-482 is in SHIPPING" is no answer to the second part.
_PLACED = re.compile(f"(?:{_ITEMS.pattern} ){{1,2}}(?={WORDING['grammar']['placing']} {_ZONES.pattern})")


def exact(question: Question, reply: str) -> tuple[str, ...] | None:
    """The answers of a reply that is in just the form asked for."""
    found = _EXACT[question.kind].fullmatch(reply)
    return found.groups() if found else None


def read(question: Question, floor: Floor, reply: str, shown: Iterable[str]) -> tuple[str | None, ...]:
    """The answer to each part, or None where there is none or several. Sentences copied from `shown` say nothing."""
    words = own_words(reply, shown)
    if question.kind in RELATIONS:
        words_marked, said = marked(words, _YES_NO, lambda match: match.lastgroup)
        return (committed(words_marked, said) if said else restated(question, floor, words),)
    if question.kind == "zone":
        return (_zone(words),)
    if question.kind == "zone_and_nearest":
        return _zone(words), _item(_PLACED.sub("", words), _ITEMS, floor, question.about[1])
    return (_item(words, _ITEMS_OR_NONE if question.kind == "move" else _ITEMS, floor, question.about[0]),)


def _zone(words: str) -> str | None:
    return committed(*marked(words, _ZONES, lambda match: match.lastgroup))


def _item(words: str, pattern: re.Pattern[str], floor: Floor, subject: str) -> str | None:
    """The item that was asked about is never the answer, and most reasoning names it."""

    def meaning(match: re.Match[str]) -> str | None:
        item = item_named(floor, match)
        return None if item == subject else item

    return committed(*marked(words, pattern, meaning))
