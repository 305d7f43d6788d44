"""Holds the dates of a message against the facts."""

import re
from collections.abc import Iterator
from datetime import date, timedelta

from .claims import about_money
from .context import Context, subject
from .facts import Facts, Verdict
from .figures import Day
from .patterns import WORDING, labelled, last_label, phrase
from .text import Text

CUES = WORDING["date_cues"]
MARK = re.compile(r" @([0-9]+)")
ROLE = labelled(WORDING["dates"])
AGE = labelled({"old": CUES["old"], "new": CUES["new"]})
SPOKEN, DENIED, LISTED = phrase(CUES["spoken"]), phrase(CUES["denied"]), phrase(CUES["listed"], last=True)
OFFSETS = {"yesterday": -1, "today": 0, "tonight": 0, "tomorrow": 1, "day after tomorrow": 2}
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def weigh_dates(text: Text, facts: Facts) -> set[Verdict]:
    """Each date is "detailed" if it gives the day of delivery, and "false" if it is wrong."""
    due = facts.order.estimated_delivery
    mentions = set(_written(text, facts))
    corrected = due is None or any(day.names(due) for day in text.days)
    found = {_weigh(day, role, lead, facts, corrected=corrected) for day, role, lead in mentions}
    return found | set(_spoken(text.words, facts))


def _written(text: Text, facts: Facts) -> Iterator[tuple[Day, str | None, str]]:
    """Each date, what it is the date of, and the words that lead up to it."""
    role: str | None = None
    lead = ""
    for match in MARK.finditer(text.words):
        context = Context.of(text.words, match.end(), match.end())
        _, follows_date, since = context.sentence.rpartition("@")[0].rpartition("@")
        since = since.lstrip("0123456789")
        if not (follows_date and (since == " " or LISTED.match(since))):
            lead, role = since, "other" if _beside_the_point(context, facts) else _role(since)
        elif " or " in since and role is None:
            role = "arrival"
        if role != "other" and not context.after.startswith(" becomes @"):
            yield text.days[int(match[1])], role, lead


def _role(lead: str) -> str | None:
    role = last_label(ROLE, lead)
    # Only a word of arrival reaches past a comma: "it should arrive in two days, on April 12".
    return role if role in (None, "arrival") else last_label(ROLE, lead.rpartition(",")[2].rpartition("|")[2])


def _beside_the_point(context: Context, facts: Facts) -> bool:
    refunded = facts.order.status == "refunded"
    return context.supposed() or subject(context.clause) == "other" or about_money(context, refunded=refunded)


def _weigh(day: Day, role: str | None, lead: str, facts: Facts, *, corrected: bool) -> Verdict:
    order, original = facts.order, facts.original
    if role == "shipping":
        sent_again = order.status == "rerouted" and day.names(facts.today)
        return "silent" if day.names(original.shipped_on) or sent_again else "false"
    if DENIED.search(lead):
        return "false" if day.names(order.estimated_delivery) else "silent"
    if day.names(order.estimated_delivery):
        return "detailed"
    if day.names(original.estimated_delivery):
        age = last_label(AGE, lead)
        if age == "old" or (corrected and age is None):
            return "silent"
    elif role is None:
        bygone = order.status != "delivered" and day.precedes(facts.today)
        if bygone or day.names(facts.today) or day.names(original.shipped_on) or order.status == "refunded":
            return "silent"
    return "false"


def _spoken(words: str, facts: Facts) -> Iterator[Verdict]:
    """Days named without a month: "tomorrow", "on Sunday", "on the 12th"."""
    due = facts.order.estimated_delivery
    for match in SPOKEN.finditer(words):
        context = Context.of(words, *match.span())
        mood = context.mood()
        if mood in ("idle", "denied", "doubted", "possible") or _beside_the_point(context, facts):
            continue
        if _means(match["day"], due, facts.today):
            yield "silent" if context.after.startswith(" or ") else "detailed"
            if due == facts.today and facts.order.status == "out_for_delivery" and match["day"] == "today":
                yield "true"
        elif last_label(AGE, context.clause) != "old" or facts.order.status == "delivered":
            yield "false"


def _means(spoken: str, day: date | None, today: date) -> bool:
    spoken = spoken.removeprefix("the ")
    if day is None:
        return False
    if spoken in OFFSETS:
        return day == today + timedelta(days=OFFSETS[spoken])
    return WEEKDAYS[day.weekday()] == spoken if spoken in WEEKDAYS else day.day == int(spoken[:-2])
