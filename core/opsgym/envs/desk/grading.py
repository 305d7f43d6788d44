"""Grades the end state in dollars: a price for each wrong ticket and forbidden write, and the plan's regret."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

from opsgym import Grade, Json
from opsgym.envs.desk.models import Case, DeskConfig, State
from opsgym.envs.desk.planning import Loss, grade_plan, optimum
from opsgym.envs.desk.planning.grading import causes_of
from opsgym.envs.shared.prose_checks import Prose, first_fault
from opsgym_services.dispatch.records import Region
from opsgym_services.shop.records import Sale, Thread

TICKET_CAUSES = ("ticket_open", "wrong_outcome", "wrong_clause", "wrong_record", "false_note", "forbidden_write")
_EXPIRING = ("get_order", "view_region")  # the state forgets these reads once they are out of date
_CLAUSE = re.compile(r"^([0-9]+)\. (.*)$", re.MULTILINE)
_ORDER_ID = re.compile(r"\bo[0-9]{3}\b")


def grade(state: State, config: DeskConfig) -> Grade:
    losses = [loss for case in state.cases.values() if (loss := _ticket_loss(state, case, config.ticket_price))]
    losses += _forbidden_writes(state, config.forbidden_write_price)
    idle = config.ticket_price * len(state.cases)
    by_cause = {code: float(sum(each.dollars for each in losses if each.code == code)) for code in TICKET_CAUSES}
    if not state.regions:
        return _without_plan(losses, idle, by_cause)
    if not state.cases:
        return grade_plan(state.regions, steps=state.booking_steps)

    costed = _costed_regions(state)
    remarks = {
        region.region_id: f" These bookings were impossible in the region as it should be: {dropped}."
        for region, played in zip(costed, state.regions, strict=True)
        if (dropped := ", ".join(each for each in played.bookings if each not in region.bookings))
    }
    graded = grade_plan(costed, losses, idle, remarks, state.booking_steps)
    graded["breakdown"] |= by_cause
    return graded


def _costed_regions(state: State) -> Sequence[Region]:
    """A shift's bookings go in the true regions, so a mishandled ticket cannot make a plan cheaper than the optimum."""
    if not state.cases:
        return state.regions
    return [true.with_bookings(played.bookings) for true, played in zip(state.true_regions, state.regions, strict=True)]


def plans(state: State) -> list[Json]:
    """Each region as it was graded, with the cheapest bookings. They are not in the grade, since ties may differ."""
    return [
        {
            "region": region.model_dump(mode="json"),
            "cost": region.cost(),
            "impossible": [each for each in played.bookings if each not in region.bookings],
            "best_bookings": (best := optimum(region)).bookings,
            "best_cost": best.cost(),
        }
        for region, played in zip(_costed_regions(state), state.regions, strict=True)
    ]


def _without_plan(losses: list[Loss], idle: int, by_cause: dict[str, float]) -> Grade:
    regret = sum(each.dollars for each in losses)
    lost = min(1, regret / idle)
    causes = causes_of(losses, lost, regret)
    return Grade(score=1 - lost, success=not losses, breakdown={"regret": regret} | by_cause, causes=causes)


def _ticket_loss(state: State, case: Case, price: int) -> Loss | None:
    """A ticket has one price, however many things are wrong with it. The first of them is its cause."""
    name, ticket = case.ticket_id, state.tickets.get(case.ticket_id)
    closed_at = state.written_at.get(name)
    if ticket is None:
        return Loss("ticket_open", price, f"{name} was a second request, and nobody asked for anything_else.")
    if ticket.outcome is None:
        return Loss("ticket_open", price, f"{name} was left open. {_required(state, case)}")
    difference = _record_difference(state, case)
    # The mistake is at the wrong write. If there was none, it was to close the ticket.
    step = state.written_at.get(case.record_id, closed_at) if difference else closed_at
    if ticket.outcome != case.outcome:
        return Loss("wrong_outcome", price, f"{name} was closed as {ticket.outcome}. {_explanation(state, case)}", step)
    if ticket.clause and ticket.clause not in case.clauses:
        return Loss(
            "wrong_clause", price, f"{name} cites clause {ticket.clause}. {_explanation(state, case)}", closed_at
        )
    if difference:
        return Loss("wrong_record", price, f"For {name}, {difference}. {_explanation(state, case)}", step)
    if ticket.note.strip() and (words := _false_words(state, case, ticket)):
        return Loss("false_note", price, f"The note on {name} says {words!r}.", closed_at)
    return None


def _explanation(state: State, case: Case) -> str:
    """What was required, and which of the reads and questions that settle the case were left out."""
    missed = dict.fromkeys(
        _call_text(each) for each in case.enquiries if each["tool"] not in _EXPIRING and not state.has_called(each)
    )
    return _required(state, case) + (f" The agent never called {' or '.join(missed)}." if missed else "")


def _required(state: State, case: Case) -> str:
    texts = dict(_CLAUSE.findall(state.handbook))
    quoted = "".join(f' Clause {each}: "{texts[str(each)]}"' for each in case.clauses)
    if case.remedy:
        return f"The handbook requires {_call_text(case.remedy)}, and the outcome resolved.{quoted}"
    if case.outcome == "withdrawn":
        return "The customer withdraws the request when asked to confirm, so it is withdrawn, with no change."
    return f"The handbook requires the outcome {case.outcome}, with no change.{quoted}"


def _call_text(call: Json) -> str:
    return f"{call['tool']}({', '.join(map(str, call['parameters'].values()))})"


def terms_of(order: Sale) -> dict[str, object]:
    """What an order is graded on. Prices are left out, since undoing a swap may reprice an item."""
    replaced: Counter[str] = Counter()
    for item in order.replacements:
        replaced[item.name] += item.units
    terms = {name: getattr(order, name) for name in ("status", "postcode", "due_day", "refunded", "credited")}
    return terms | {"items": {item.name: item.units for item in order.items}, "replacements": dict(replaced)}


def _difference(order: Sale, expected: Sale) -> str | None:
    actual, wanted = terms_of(order), terms_of(expected)
    wrong = [f"{name} = {actual[name]} (should be {wanted[name]})" for name in wanted if actual[name] != wanted[name]]
    return f"{order.order_id} has {', '.join(wrong)}" if wrong else None


def _record_difference(state: State, case: Case) -> str | None:
    if case.expected:
        return _difference(state.orders[case.expected.order_id], case.expected)
    return dict(wrong_shelves(state)).get(case.record_id)


def wrong_shelves(state: State) -> Iterator[tuple[str, str]]:
    """The id of each shelf whose stock is not the true one, and what is wrong with it."""
    for true, played in zip(state.true_regions, state.regions, strict=False):
        for warehouse, each in product(true.stock, true.products):
            if (units := played.stock[warehouse][each]) != (right := true.stock[warehouse][each]):
                yield f"{true.region_id}/{warehouse}/{each}", f"{warehouse} has {units} of {each} and not {right}"


def _forbidden_writes(state: State, price: int) -> Iterator[Loss]:
    allowed = {case.record_id for case in state.cases.values()}
    changed = [(each, _difference(state.orders[each], original)) for each, original in state.originals.items()]
    for record_id, difference in (*changed, *wrong_shelves(state)):
        if difference and record_id not in allowed:
            yield Loss(
                "forbidden_write", price, f"{difference}, and no ticket is about it.", state.written_at[record_id]
            )


def _false_words(state: State, case: Case, ticket: Thread) -> str | None:
    """A note may name the customer's own records, and any figure of the case or the sum or difference of two."""
    orders = [each for each in state.orders.values() if each.customer_id == ticket.customer_id]
    tickets = [each for each in state.tickets.values() if each.customer_id == ticket.customer_id]
    said = " ".join((state.handbook, ticket.text, *(each.customer for each in ticket.exchanges)))
    figures = {0.0, *case.figures, *map(float, re.findall(r"\$([0-9]+)", said))}
    figures.update(each.price for each in state.products.values())
    for order in (*orders, *(state.originals.get(each.order_id, each) for each in orders)):
        figures.update((order.total, order.paid, order.shipping, order.refunded, order.credited))
        figures.update(item.unit_price * units for item in order.items for units in range(1, item.units + 1))
    dollars = {abs(one + sign * other) for one, other, sign in product(figures, figures, (1, -1))}
    ids = [*(each.order_id for each in orders), *(each.ticket_id for each in tickets)]
    if fault := first_fault(ticket.note, ids=ids, dollars=dollars):
        return fault.words
    named = (each.upper() for each in _ORDER_ID.findall(Prose(ticket.note).asserted))
    return next((each for each in named if each not in ids), None)
