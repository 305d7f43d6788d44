"""Finds what a message claims about the order."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .context import Context, Mood, subject
from .patterns import WORDING, labelled, load, phrase

OUTCOMES = load("outcomes.toml")
FIXES = ("refunded", "rerouted")
MENTION = labelled(
    {
        f"{outcome}__{form}": entry[form]
        for forms in (("phrases", "verbs", "pending"), ("nouns",))
        for outcome, entry in OUTCOMES.items()
        for form in forms
        if form in entry
    }
)
RIVAL = phrase(WORDING["grammar"]["rival"], last=True)


class Claim(NamedTuple):
    outcome: str
    mood: Mood


def claims(words: str, *, refunded: bool) -> set[Claim]:
    mentions = list(MENTION.finditer(words))
    rivals = set(_rivals(words, mentions))
    distinct = {
        (str(match.lastgroup), Context.of(words, *match.span()), index in rivals)
        for index, match in enumerate(mentions)
    }
    found = (_claim(label, context, rival=rival, refunded=refunded) for label, context, rival in distinct)
    return {claim for claim in found if claim and claim.mood != "idle"}


def _rivals(words: str, mentions: list[re.Match[str]]) -> Iterator[int]:
    """The mentions that are set against each other by "or", or strung together three or more at a time."""
    run = 0
    for index in range(1, len(mentions)):
        left, right = mentions[index - 1], mentions[index]
        gap = words[left.end() : right.start() + 1]
        run = run + 1 if gap in (" ", " , ") else 0
        if left.lastgroup != right.lastgroup and RIVAL.match(gap):
            yield from (index - 1, index)
        if run >= 2:
            yield from (index - 2, index - 1, index)


def _claim(label: str, context: Context, *, rival: bool, refunded: bool) -> Claim | None:
    outcome, _, form = label.partition("__")
    if outcome == "nothing" or (form == "nouns" and not rival):
        return None
    mood = _mood(form, context)
    if outcome not in FIXES:
        about = subject(context.clause)
        if about == "refunded" or (about == "rerouted" and outcome == "carried_out"):
            if mood == "denied" and (outcome, form) != ("carried_out", "phrases"):
                return None
            mood = "underway" if mood == "plain" and outcome != "carried_out" else mood
            outcome = about
        elif outcome == "carried_out" or about == "other" or about_money(context, refunded=refunded):
            return None
    if mood in ("future", "underway", "possible") and outcome in FIXES and context.depends():
        return None
    if mood == "future" and outcome not in FIXES and outcome != "shipped" and context.depends():
        return None
    if rival and mood in ("plain", "past", "done", "underway"):
        return None if context.depends() and form == "nouns" else Claim(outcome, "doubted")
    return Claim(outcome, mood)


def about_money(context: Context, *, refunded: bool) -> bool:
    """After a refund, the "it" of "it is on its way" may point back to an earlier sentence."""
    return subject(context.before if refunded else context.clause) in ("money", "refunded")


def _mood(form: str, context: Context) -> Mood:
    mood = context.mood()
    if form == "verbs" and mood in ("plain", "past", "underway"):
        return "idle"
    if form == "pending" and mood in ("plain", "past", "possible"):
        return "underway"
    return mood
