"""Yes or no, said by restating the question: "they are in different zones"."""

import re

from opsgym.envs.spatial.bank import WORDING
from opsgym.envs.spatial.models import Floor, Question

from .words import ITEM, any_of, item_named, marked

_DIRECTION, _ZONES = (re.compile(f"(?<= ){WORDING['statements'][name]}(?= )") for name in ("direction", "zones"))
_UNSURE = re.compile(f" (?:{WORDING['grammar']['doubt']}) ")
_ITEMS = any_of(ITEM)
_AXES = {"west_of": ("west", "east"), "north_of": ("north", "south")}


def restated(question: Question, floor: Floor, words: str) -> str | None:
    verdicts: set[bool | None]
    if question.kind == "same_zone":
        verdicts = {bool(each["same"]) != bool(each["denied"]) for each in _ZONES.finditer(words)}
    else:
        words, items = marked(words, _ITEMS, lambda match: item_named(floor, match))
        verdicts = {_direction(question, items, each) for each in _DIRECTION.finditer(words)} - {None}
    if len(verdicts) != 1 or _UNSURE.search(words):
        return None
    return "yes" if verdicts.pop() else "no"


def _direction(question: Question, items: list[str], statement: re.Match[str]) -> bool | None:
    """What "ITM-482 is not east of ITM-117" says to the question, if anything."""
    first = question.about[0]
    subject = first if statement["subject"] == "it" else items[int(statement["subject"][1:])]
    if statement["way"] not in _AXES[question.kind] or subject not in question.about:
        return None
    agrees = (statement["way"] == _AXES[question.kind][0]) == (subject == first)
    if statement["denied"]:
        return False if agrees else None
    return agrees
