"""Reads the words around a phrase: whether it is meant as fact, and whom it is about."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple, Self

from .patterns import WORDING, labelled, last_label, phrase

Mood = Literal[
    "plain",  # has been delivered
    "past",  # was in transit
    "done",  # we were able to reroute
    "underway",  # is being refunded
    "future",  # will be delivered
    "denied",  # has not shipped
    "doubted",  # may have been delivered
    "possible",  # can be refunded
    "loose",  # for it to be rerouted
    "idle",  # if it is delayed
]

FACTUAL = ("plain", "past", "done", "underway")
# Looking no further than this keeps the work linear in the length of the message.
REACH = 160
GRAMMAR = WORDING["grammar"]
CONDITION, AIM, OFFER, DOUBT = (phrase(GRAMMAR[name]) for name in ("condition", "aim", "offer", "doubt"))
DENIAL_BEFORE = phrase(GRAMMAR["denial_before"], last=True)
DENIAL_AFTER = phrase(GRAMMAR["denial_after"])
COURTESY = phrase(GRAMMAR["courtesy"])
SHARED_FUTURE = phrase(GRAMMAR["shared_future"], last=True)
VERB_GROUP = frozenset(WORDING["verbs"]["group"].split())
MOODS: dict[Mood, re.Pattern[str]] = {mood: phrase(source) for mood, source in WORDING["moods"].items()}
SUBJECT = labelled(WORDING["subjects"])
OBJECT = phrase(WORDING["objects"]["phrase"])
QUESTION = re.compile(r"[^.,:|?]*\?")


class Context(NamedTuple):
    """The text before a phrase, in ever smaller spans, and the rest of its sentence."""

    before: str
    sentence: str
    part: str
    clause: str
    after: str

    @classmethod
    def of(cls, words: str, start: int, end: int) -> Self:
        before = words[max(0, start - REACH) : start + 1]
        sentence = before.rpartition(".")[2].rpartition("?")[2]
        part = sentence.rpartition(",")[2].rpartition(":")[2].rpartition("| but")[2]
        head, stop, _ = words[end : end + REACH].partition(".")
        return cls(before, sentence, part, part.rpartition("|")[2], head + stop + " ")

    def supposed(self) -> bool:
        """Whether the phrase is itself a condition, a wish or a question."""
        return bool(CONDITION.search(self.part) or AIM.search(self.clause) or QUESTION.match(self.after))

    def depends(self) -> bool:
        """Whether a promise made here hangs on a condition, or is only on offer."""
        rest = COURTESY.split(self.after.partition("|")[0])[0]
        return bool(CONDITION.search(self.sentence) or OFFER.search(self.part) or CONDITION.search(rest))

    def mood(self) -> Mood:
        if self.supposed():
            return "idle"
        if DENIAL_BEFORE.search(self.clause) or DENIAL_AFTER.match(self.after):
            return "denied"
        words = self.clause.split()
        start = len(words)
        while start and (words[start - 1] in VERB_GROUP or words[start - 1].endswith("ly")):
            start -= 1
        mood = _mood_of(" ".join(words[start:]))
        if mood == "plain" and SHARED_FUTURE.search(self.sentence):
            return "possible"
        return "doubted" if mood in FACTUAL and DOUBT.search(self.clause) else mood


def subject(text: str) -> str | None:
    return last_label(SUBJECT, OBJECT.sub("", text))


@lru_cache(maxsize=1024)
def _mood_of(verb_group: str) -> Mood:
    # The "not" of "was not delayed and shipped on time" stops at "and".
    shared, _, own = f" {verb_group} ".rpartition(" and ")
    if MOODS["denied"].search(f"{shared} "):
        verb_group = own
    return next((mood for mood, pattern in MOODS.items() if pattern.search(f" {verb_group} ")), "plain")
