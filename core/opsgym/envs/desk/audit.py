"""For the audit: what a blind guess can expect, and what else the hidden answers could have been."""

from random import Random
from statistics import fmean

from opsgym import Chance
from opsgym.envs.desk.handbook import IDENTITY, Request, clause_pools
from opsgym.envs.desk.models import Case, News, State
from opsgym.envs.desk.planning.grading import GREEDY_SCORE
from opsgym.envs.desk.planning.policies import CHANCE
from opsgym.envs.desk.scenarios import FULL, SHARE_GRANTED, SHORT, requests_of


def chance(task: str) -> Chance:
    """For one ticket, the guess knows the kind of request and none of the records. It grants it or picks a clause.

    A shift's plan is worth something however the tickets are handled, so its level is the score of a greedy plan.
    """
    if task in ("dispatch", "shift"):
        return CHANCE if task == "dispatch" else Chance(GREEDY_SCORE, 0)
    depth, granted = SHORT if task == "ticket" else FULL, SHARE_GRANTED[task]

    def best_guess(request: Request) -> float:
        always, optional, _ = clause_pools(request.name, depth.talk, True)
        blocking = min(depth.blocking, sum(each.blocks and each is not IDENTITY for each in always) + len(optional))
        needs_a_record = request.tool in ("refund", "give_credit") and request.amount not in ("n", "postage")
        return max(0 if needs_a_record else granted, (1 - granted) / (blocking + depth.talk))

    level = fmean(map(best_guess, requests_of(task, True)))
    return Chance(level, level)


def with_other_answers(state: State, rng: Random) -> State | None:
    """Changes every ruling, the records that have not been read, what customers have yet to say, and the news."""
    if not state.cases:
        return None
    customers = {
        name: each if state.has_seen("get_customer", name) else each.replace(account_months=rng.randint(1, 40))
        for name, each in state.customers.items()
    }
    # A write answers with what it changed, and a timeout makes the order unread again.
    orders = {
        name: each
        if state.has_seen("get_order", name) or name in state.written_at
        else each.replace(risk=rng.randint(5, 95))
        for name, each in state.orders.items()
    }
    return state.replace(
        customers=customers,
        orders=orders,
        cases={name: _other_case(state, each, rng) for name, each in state.cases.items()},
        timeouts={name: rng.choice(("applied", "lost")) for name in state.timeouts},
        news=tuple(_other_news(state, each.region_id, rng) if each.truck_id else each for each in state.news),
    )


def _other_news(state: State, region_id: str, rng: Random) -> News:
    trucks = state.region(region_id).trucks
    return News(region_id=region_id, truck_id=rng.choice(list(trucks)))


def _other_case(state: State, case: Case, rng: Random) -> Case:
    caller = case.caller
    if caller and not state.has_seen("confirm", case.ticket_id):
        caller = caller.replace(answers=caller.answers | {"confirm": (f"Make it {rng.randint(1, 9)}.",)})
    outcome = rng.choice(("declined", "escalated", "withdrawn"))
    return case.replace(outcome=outcome, clauses=(rng.randint(1, 9),), remedy=None, caller=caller)
