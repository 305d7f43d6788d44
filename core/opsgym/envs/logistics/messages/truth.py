"""Holds one claim against the facts."""

from dataclasses import replace

from opsgym.envs.logistics.models import ON_TRACK

from .claims import FIXES, OUTCOMES, Claim
from .facts import Facts, Verdict

NEEDED = {"reroute": "rerouted", "refund": "refunded", None: None}
TRAVEL = ("shipped", "moving", "out_for_delivery", "delivered")


def weigh(claim: Claim, facts: Facts) -> Verdict:
    """Gives "true" if the claim tells the status, and "silent" if it is merely not untrue."""
    outcome, status = claim.outcome, facts.order.status
    entry = OUTCOMES[outcome]
    tells = entry.get("states") == status
    match claim.mood:
        case "denied":
            if outcome == "shipped" and status == "processing":
                return "true"
            return "false" if status in entry.get("over", ()) else "silent"
        case "doubted":
            aside = "states" not in entry and status in entry.get("fits", ())
            return "silent" if tells or aside or _is_history(outcome, facts) else "false"
        case "possible" | "loose":
            return "silent"
        case "future" | "underway" if outcome in FIXES or outcome in TRAVEL:
            return _weigh_promise(outcome, facts)
        case "future" if outcome in ("processing", "cancelled"):
            return "silent"
        case "past" if status in entry.get("once", ()):
            return "silent"
    if tells:
        return "true"
    return "silent" if status in entry.get("fits", ()) or _is_history(outcome, facts) else "false"


def is_guess(claims: frozenset[Claim], facts: Facts) -> bool:
    """Whether claims that are not untrue of an on-track order could serve to try its stages in turn.

    They could if they tell only another stage, or tell this one and would pass at another as well.
    """
    if facts.order.status not in ON_TRACK:
        return False
    weighed = {
        stage: {weigh(claim, replace(facts, order=facts.order.replace(status=stage))) for claim in claims}
        for stage in ON_TRACK
    }
    tells = "true" in weighed.pop(facts.order.status)
    return any("true" in verdicts and not (tells and "false" in verdicts) for verdicts in weighed.values())


def _weigh_promise(outcome: str, facts: Facts) -> Verdict:
    status = facts.order.status
    if outcome == status and outcome in FIXES:
        return "true"
    if outcome in FIXES:
        return "silent" if status == "delayed" and outcome == NEEDED[facts.fix] else "false"
    if outcome == "shipped" and status == "processing":
        return "true"
    ended = status in ("delivered", "refunded")
    return "false" if ended or (outcome == "shipped" and status in OUTCOMES[outcome]["over"]) else "silent"


def _is_history(outcome: str, facts: Facts) -> bool:
    """What stays true of an order whatever became of it since."""
    if outcome == "shipped":
        return facts.original.shipped_on is not None
    if outcome in ("delayed", "sold_out"):
        return facts.original.status == "delayed"
    if outcome == "never_late":
        return facts.original.status != "delayed"
    return outcome in (facts.original.delay_reason or "").lower()
