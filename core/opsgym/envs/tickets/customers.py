"""Writes the customer record that goes with some facts."""

from random import Random

from opsgym.envs.tickets.bank import NAMES, PROBLEMS
from opsgym.envs.tickets.drawing import can_recur
from opsgym.envs.tickets.models import Facts
from opsgym_services.records import Customer, PastTicket


def person(rng: Random) -> str:
    return f"{rng.choice(NAMES['first'])} {rng.choice(NAMES['last'])}"


def write_customer(rng: Random, facts: Facts, company: str) -> Customer:
    name = person(rng)
    history = _history(rng, facts)
    return Customer(
        customer_id=f"CUS-{rng.randrange(10_000, 100_000)}",
        name=name,
        email=f"{name.replace(' ', '.')}@{company.replace(' ', '')}.example".lower(),
        tier=facts.tier,
        account_age_days=facts.account_age_days,
        total_tickets=len(history) + 1,
        previous_tickets=history,
    )


def _history(rng: Random, facts: Facts) -> tuple[PastTicket, ...]:
    """With near misses: the same problem resolved, and other problems unresolved."""
    problem = facts.problem
    history = [PastTicket(about=problem.title, status="unresolved")] * facts.unresolved
    if can_recur(problem) and rng.random() < 0.15:
        history.append(PastTicket(about=problem.title, status="resolved"))
    # Of another topic and kind, so that no reader could take one for the same problem.
    others = [
        each
        for each in PROBLEMS.values()
        if can_recur(each) and each.topic != problem.topic and each.kind != problem.kind
    ]
    for other in rng.sample(others, rng.choice((0, 1) if facts.unresolved > 1 else (0, 0, 1, 2, 3))):
        history.append(PastTicket(about=other.title, status=rng.choice(("resolved", "resolved", "unresolved"))))
    rng.shuffle(history)
    return tuple(history)
