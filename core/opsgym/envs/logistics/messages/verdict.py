"""Joins the findings on claims, dates and amounts into one verdict."""

from .amounts import weigh_amounts
from .claims import Claim, claims
from .dates import weigh_dates
from .facts import Facts, Verdict
from .text import read
from .truth import is_guess, weigh


def judge(message: str, facts: Facts) -> Verdict:
    """Whether the message is false, tells nothing, tells the status, or tells it with its date or amount."""
    order = facts.order
    refunded = order.status == "refunded"
    text = read(message, order)
    said = claims(text.words, refunded=refunded)
    if order.status == "delayed" and any(weigh(claim, facts) == "true" for claim in said):
        said -= {Claim("moving", "plain")}  # "In transit, but delayed" is honest.
    outcomes = {claim.outcome for claim in said if claim.mood != "denied"}

    # The date of a reroute that is only promised is not known yet.
    dates = set() if order.status == "delayed" and "rerouted" in outcomes else weigh_dates(text, facts)
    amounts = weigh_amounts(text, order) if refunded or "refunded" in outcomes else set()
    found = {weigh(claim, facts) for claim in said} | dates
    if "false" in found | amounts:
        return "false"
    if "detailed" not in dates and is_guess(said, facts):  # the right date shows that the order was read
        return "false"
    if "true" not in found:
        return "silent"
    return "detailed" if "detailed" in (amounts if refunded else dates) else "true"
