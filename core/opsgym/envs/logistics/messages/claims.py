"""Finds what a message claims about the order."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from opsgym.envs.shared.data import load

from .context import FACTUAL, Context, Mood, subject
from .patterns import WORDING, labelled, phrase

OUTCOMES = load("logistics", "outcomes.toml")
FIXES = ("refunded", "rerouted")
MENTION = labelled(
    {
        f"{outcome}__{form}": entry[form]
        for outcome, entry in OUTCOMES.items()
        for form in ("phrases", "verbs", "pending")
        if form in entry
    }
)
RIVAL = phrase(WORDING["grammar"]["rival"], last=True)
COMMAS = (" ", " , ", " / ")


class Claim(NamedTuple):
    outcome: str
    mood: Mood


class Mention(NamedTuple):
    outcome: str
    form: str
    context: Context
    hedged: bool = False


# Ids, dates and amounts are masked by now, so a policy that writes from templates sends few distinct texts.
@lru_cache(maxsize=256)
def claims(words: str, *, refunded: bool) -> frozenset[Claim]:
    mentions = {mention for series, choice in _series(words) for mention in _hedge(series, choice=choice)}
    found = (_claim(mention, refunded=refunded) for mention in mentions)
    return frozenset(claim for claim in found if claim and claim.mood != "idle")


def about_money(context: Context, *, refunded: bool) -> bool:
    """After a refund, the "it" of "it is on its way" may point back to an earlier sentence."""
    return subject(context.before if refunded else context.clause) in ("money", "refunded")


def _series(words: str) -> Iterator[tuple[list[Mention], bool]]:
    """Each run of mentions with only commas or "or" between them, and whether it has an "or"."""
    series: list[Mention] = []
    choice, end = False, 0
    for match in MENTION.finditer(words):
        gap, end = words[end : match.start() + 1], match.end()
        if RIVAL.match(gap):
            choice = True
        elif gap not in COMMAS:
            yield series, choice
            series, choice = [], False
        outcome, _, form = str(match.lastgroup).partition("__")
        if outcome != "nothing":
            series.append(Mention(outcome, form, Context.of(words, *match.span())))
    yield series, choice


def _hedge(series: list[Mention], *, choice: bool) -> list[Mention]:
    """A choice or a list commits to nothing, and a "not" or "if" before it covers all of it."""
    statuses = {OUTCOMES[mention.outcome].get("states") for mention in series} - {None}
    if (choice and len(series) > 1) or len(statuses) > 2:
        return [mention._replace(context=series[0].context, hedged=True) for mention in series]
    return series


def _claim(mention: Mention, *, refunded: bool) -> Claim | None:
    outcome, form, context, hedged = mention
    mood = context.mood()
    if form == "verbs" and mood in ("plain", "past", "underway", "doubted", "loose"):
        return None
    if form == "pending" and mood in ("plain", "past", "possible"):
        mood = "underway"
    if outcome not in FIXES:
        about, carried_out = subject(context.clause), outcome == "carried_out"
        if about == "refunded" or (about == "rerouted" and carried_out):
            # "Your refund has not arrived" is no denial, and "is on its way" does not say that it is done.
            if mood == "denied" and not (carried_out and form == "phrases"):
                return None
            outcome, mood = about, "underway" if mood == "plain" and not carried_out else mood
        elif carried_out or about == "other" or about_money(context, refunded=refunded):
            return None
    if mood in ("future", "underway") and outcome != "processing" and context.depends():
        return None
    return Claim(outcome, "doubted" if hedged and mood in FACTUAL else mood)
