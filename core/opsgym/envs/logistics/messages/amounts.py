"""Holds the amounts of a message against the price of the order."""

import re

from opsgym_services.records import Order

from .facts import Verdict
from .patterns import WORDING, phrase
from .text import Text

MARK = re.compile(r" \$([0-9]+)")
CUES = {name: phrase(source) for name, source in WORDING["amounts"].items()}
REACH = 40


def weigh_amounts(text: Text, order: Order) -> set[Verdict]:
    """Each amount is "detailed" if it is the total, and "false" if nothing accounts for it."""
    total = round(order.amount * 100)
    has_total = total in text.amounts
    verdicts: set[Verdict] = set()
    for match in MARK.finditer(text.words):
        cents = text.amounts[int(match[1])]
        if _described_as("gift", match):
            continue
        if cents == total:
            verdicts.add("detailed")
        elif abs(cents * order.quantity - total) < order.quantity:
            beside_total = has_total and not _described_as("choice", match)
            verdicts.add("silent" if beside_total or _described_as("unit", match) else "false")
        elif cents or not has_total:
            verdicts.add("false")
    return verdicts


def _described_as(kind: str, match: re.Match[str]) -> bool:
    words, (start, end) = match.string, match.span()
    before = CUES[f"{kind}_before"].search(words, max(0, start - REACH), start + 1)
    return bool(before or CUES[f"{kind}_after"].match(words, end))
