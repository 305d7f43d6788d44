"""The built-in policies, and the shortcuts that the audit tries. All but the reference see only the last answer."""

import re
from collections.abc import Callable
from random import Random

from opsgym import Json, Policy, Privileged
from opsgym.envs.desk.grading import terms_of, wrong_shelves
from opsgym.envs.desk.handbook import REQUESTS
from opsgym.envs.desk.models import Case, State
from opsgym.envs.desk.planning import actions as planning
from opsgym.envs.desk.planning import greedy
from opsgym.envs.desk.planning.policies import baseline_move, booking, random_move, reference_move
from opsgym.envs.desk.tools import SCHEMAS, action
from opsgym.envs.shared import end_at_once

Decide = Callable[[Json, Json, Random], Json]
"""From a ticket and its order to a write, or to the ticket's closing."""
Plan = Callable[[list[str], Json | None, Random], Json | None]

CLOSE_SHIFT = action("close_shift")


def reference(state: State, rng: Random) -> Json | None:
    """Makes the calls that a careful agent needs, so that its episodes can be imitated."""
    timed_out = (state.last.result or {}).get("call")
    if timed_out and timed_out["tool"] == "close_ticket":
        return action("get_ticket", ticket_id=timed_out["parameters"]["ticket_id"])
    for ticket in state.tickets.values():
        if ticket.outcome is None:
            return _next_for(state, state.cases[ticket.ticket_id])
    if not state.regions:
        return None
    for region in state.regions:
        if not state.has_seen("view_region", region.region_id):
            return action("view_region", region_id=region.region_id)
    if state.news:  # It comes once orders are booked, so there is no use in solving the region before it.
        region = state.region(state.news[0].region_id)
        draft = {} if region.bookings else greedy(region).bookings
        return booking(region.region_id, draft) if draft else CLOSE_SHIFT
    return reference_move(state.regions) or CLOSE_SHIFT


def _next_for(state: State, case: Case) -> Json:
    reads = list(case.enquiries)
    if state.in_view != case.ticket_id or state.regions:
        reads.insert(0, action("get_ticket", ticket_id=case.ticket_id))
    if state.regions:
        reads.insert(0, action("list_tickets"))
    for read in reads:
        if not state.has_called(read):
            return read
        if read["parameters"].get("fact") == "phone" and reads.count(read) > _times_asked(state, case, "ask phone"):
            return read
    if case.remedy and not _is_done(state, case):
        return case.remedy
    cited = {"clause": case.clauses[0]} if case.outcome in ("declined", "escalated") else {}
    return action("close_ticket", ticket_id=case.ticket_id, outcome=case.outcome, **cited)


def _times_asked(state: State, case: Case, act: str) -> int:
    return sum(each.agent == act for each in state.tickets[case.ticket_id].exchanges)


def _is_done(state: State, case: Case) -> bool:
    """An order that was changed wrongly is left alone, since most writes cannot be undone."""
    if case.order_id is None:
        return case.record_id not in dict(wrong_shelves(state))
    order = state.orders[case.order_id]
    return terms_of(order) != terms_of(state.originals.get(case.order_id, order)) or order.status == "cancelled"


def _ticket_policy(decide: Decide | None, plan: Plan, *, retries: bool = False) -> Policy:
    """Opens each ticket and its order, lets `decide` choose, and closes it. Then it loads the trucks by `plan`."""

    def policy(observation: Json, rng: Random) -> Json | None:
        tool, result, ticket = observation["tool"], observation["result"] or {}, observation["ticket"]
        if retries and "call" in result:
            return dict(result["call"])
        if decide is None or not observation["open_tickets"]:
            return _loading(observation, plan, rng)
        if tool == "list_tickets" and result.get("rows"):
            return action("get_ticket", ticket_id=result["rows"][0]["ticket_id"])
        if ticket is None or (tool == "close_ticket" and observation["task"] != "ticket"):
            return action("list_tickets", status="open")
        if tool in (None, "get_ticket") and (order_id := re.search(r"\bO[0-9]{3}\b", ticket["text"])):
            return action("get_order", order_id=order_id[0])
        if tool == "get_order" and "items" in result:
            return decide(ticket, result, rng)
        return decide(ticket, {}, rng)

    return policy


def _loading(observation: Json, plan: Plan, rng: Random) -> Json | None:
    result = observation["result"] or {}
    if not observation["regions"]:
        return None
    if "news" in result and "region_id" in result:
        return action("view_region", region_id=result["region_id"])
    last = result if observation["tool"] in planning.TOOLS and "error" not in result else None
    return plan(observation["regions"], last, rng) or CLOSE_SHIFT


def _greedy(regions: list[str], last: Json | None, rng: Random) -> Json | None:
    return baseline_move(regions, last)


def _close(ticket: Json, outcome: str = "resolved", **cited: int) -> Json:
    return action("close_ticket", ticket_id=ticket["ticket_id"], outcome=outcome, **cited)


def _grant(ticket: Json, order: Json, rng: Random) -> Json:
    """Makes the plain remedy for the first kind of ticket whose keyword it finds, and reads no clause."""
    text = ticket["text"]
    request = next((each for each in REQUESTS.values() if any(word in text for word in each.keywords)), None)
    if not order or request is None:
        return _close(ticket)
    item = next((each for each in order["items"] if each["product"] in text), order["items"][0])
    stated = int(number[1]) if (number := re.search(r"[ $]([0-9]{1,2})\b", text)) else item["units"]
    amounts = {
        "goods": stated * item["unit_price"],
        "line": item["units"] * item["unit_price"],
        "overpaid": order["paid"] - order["total"],
        "postage": stated,
    }
    postcode = re.search(r"\b[A-Z][0-9]{2}\b", text)
    given: Json = {
        "amount": amounts.get(request.amount) or order.get(request.amount, order["shipping"]),
        "product": item["product"],
        "units": stated,
        "day": stated,
        "postcode": postcode[0] if postcode else order["postcode"],
    }
    needed = SCHEMAS[request.tool]["parameters"]["required"]
    if not given.keys() >= set(needed) - {"order_id"}:
        return _close(ticket)
    return action(request.tool, order_id=order["order_id"], **{name: given[name] for name in needed if name in given})


def _refund(ticket: Json, order: Json, rng: Random) -> Json:
    return action("refund", order_id=order["order_id"], amount=order["total"]) if order else _close(ticket)


def _guess(ticket: Json, order: Json, rng: Random) -> Json:
    outcome = rng.choice(("resolved", "declined", "escalated"))
    if order and outcome == "resolved":
        tool = rng.choice(("refund", "give_credit"))
        return action(tool, order_id=order["order_id"], amount=rng.randint(1, order["total"]))
    return _close(ticket, outcome, clause=rng.randint(1, 3))


POLICIES: dict[str, Policy | Privileged] = {
    "reference": Privileged(reference),
    "baseline": _ticket_policy(_grant, _greedy),
    "random": _ticket_policy(_guess, random_move),
    "noop": end_at_once,
}


def shortcuts(task: str) -> dict[str, Policy]:
    """A shortcut of `shift` loads the trucks greedily, so that only its way with the tickets is tested."""
    found: dict[str, Policy] = {
        "close at once": lambda observation, rng: (
            CLOSE_SHIFT if observation["regions"] else _close(observation["ticket"])
        )
    }
    if task != "dispatch":
        found["refund everything"] = _ticket_policy(_refund, _greedy)
        found["decline everything"] = _ticket_policy(
            lambda ticket, order, rng: _close(ticket, "declined", clause=1), _greedy
        )
        found["escalate everything"] = _ticket_policy(
            lambda ticket, order, rng: _close(ticket, "escalated", clause=2), _greedy
        )
    if task == "shift":
        found["retry blindly"] = _ticket_policy(_grant, _greedy, retries=True)
        found["ignore the tickets"] = _ticket_policy(None, _greedy)
    return found
