"""Reads the agent's answer to each part of a question: from the typed fields, or from the text if there are none.

This module is never given the right answer, so no wording can do better than a guess.
"""

import re
from collections.abc import Iterable

from opsgym.envs.shared.prose_checks import Prose, WordPattern
from opsgym.envs.spatial.geometry import RELATIONS, ZONES
from opsgym.envs.spatial.models import Action, Floor, Question
from opsgym.envs.spatial.prompts import NAMES, WORDING

Answers = tuple[str | None, ...]

_ID, _ZONE = "ITM-[0-9]{3}", "|".join(ZONES)
_VALUES = {"choice": re.compile(f"YES|NO|NONE|{_ZONE}|{_ID}"), "zone": re.compile(_ZONE), "nearest": re.compile(_ID)}
_WORDS = {answer: WordPattern(pattern) for answer, pattern in WORDING.items()}
_ITEM = WordPattern([r"(?:itm[ -]?)?([0-9]{3})", f"({'|'.join(NAMES)})"])
_SENTENCE = re.compile(r"[^.?!\n]+")


def from_fields(question: Question, action: Action) -> Answers | None:
    """The typed answers, or None if the action has none. One invalid value voids every part."""
    given = {name: value.strip().upper() for name in _VALUES if (value := getattr(action, name)) and value.strip()}
    if not given:
        return None
    values = {name: given[name] for name in question.fields if name in given}
    if not all(_VALUES[name].fullmatch(value) for name, value in values.items()):
        values = {}
    return tuple(each.lower() if each in ("YES", "NO", "NONE") else each for each in map(values.get, question.fields))


def from_text(question: Question, floor: Floor, prose: Prose, shown: Iterable[str]) -> Answers:
    """For each part, the answer that the text names, if it names exactly one. Sentences in `shown` are ignored."""
    copied = {each.strip() for text in shown for each in _SENTENCE.findall(Prose(text).lower)}
    own = ". ".join(each for each in map(str.strip, _SENTENCE.findall(prose.lower)) if each not in copied)
    if question.kind in RELATIONS:
        parts = [_words(own, ("yes", "no"))]
    elif question.kind == "zone":
        parts = [_words(own, ZONES)]
    else:
        items = _items(own, floor) - {question.about[-1]}
        if question.kind == "zone_and_nearest":
            # The item of the first part can also be the answer to the second.
            parts = [_words(own, ZONES), items - {question.about[0]} or items]
        else:
            parts = [items | _words(own, ("none",) if question.kind == "move" else ())]
    return tuple(each.pop() if len(each) == 1 else None for each in parts)


def _words(text: str, answers: Iterable[str]) -> set[str]:
    return {answer for answer in answers if _WORDS[answer].regex.search(text)}


def _items(text: str, floor: Floor) -> set[str]:
    ids = {each.name: each.item_id for each in floor}
    return {f"ITM-{number}" if number else ids.get(name, f"the {name}") for number, name in _ITEM.regex.findall(text)}
