"""Explains a lost score, by comparing the role's losses with the planner's, cause by cause.

A role's reward is a constant for the scenario minus its losses, so two episodes' rewards differ as their losses do.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from opsgym import Cause
from opsgym.envs.supply.models import Loss, Losses, State, Terms
from opsgym.envs.supply.rewards import Ledger, plays, reward_terms
from opsgym_services.inventory.network.records import CATALOGUE, Lot, Movement, RoundResult

MESSAGES = {
    "orders_rejected": "Orders were rejected, and their sales were lost.",
    "orders_missed": "Accepted orders fell due with no stock or no free driver.",
    "orders_ignored": "Orders fell due without being accepted or rejected.",
    "spoilage": "Milk spoiled before it was sold.",
    "leftover_stock": "Stock was left unsold at the end.",
    "stock_trading": "Buying and selling stock cost too much or earned too little.",
    "freight": "Too much was spent on shipments and transfers.",
    "holding": "Too much was spent on holding stock.",
    "uneven_service": "Some warehouses served a much smaller share of their orders than others.",
    "invalid_entries": "Entries of an action were invalid, and were penalised.",
    "unparsed_turns": "Replies could not be read, and were penalised.",
    "rounds_unplayed": "The episode ended early, and the remaining rounds were played idle.",
    "planner_not_beaten": "The top of the scale is kept for play that beats the planner by a wide margin.",
}
_LOST_ORDERS = ("rejected", "missed", "ignored")
# The terms not listed here come from deliveries and lost orders, which `_of_round` prices one by one.
_CODE_OF_TERM = {
    **dict.fromkeys(("procurement", "wholesale", "broker_fees"), "stock_trading"),
    **dict.fromkeys(("shipment", "transfer"), "freight"),
    "holding": "holding",
    "spoilage": "spoilage",
    "leftover": "leftover_stock",
    "fairness": "uneven_service",
    "invalid": "invalid_entries",
}


def with_round(state: State, outcome: RoundResult, terms: Terms, unparsed_turns: int) -> Losses:
    """`state.losses` after a round in which the role earned `terms`."""
    losses = dict(state.losses)
    for code, amount in _of_round(state, outcome, terms, unparsed_turns).items():
        if amount := round(amount, 6):
            total, worst, worst_round = losses.get(code) or Loss(0, amount, state.network.round)
            if amount > worst:
                worst, worst_round = amount, state.network.round
            losses[code] = Loss(round(total + amount, 6), worst, worst_round)
    return losses


def _of_round(state: State, outcome: RoundResult, terms: Terms, unparsed_turns: int) -> Terms:
    amounts: Terms = defaultdict(float)
    for term, amount in terms.items():
        if term in _CODE_OF_TERM:
            amounts[_CODE_OF_TERM[term]] -= amount
    for movement in outcome.movements:
        if movement.kind in _LOST_ORDERS:
            forgone = _reward_for(state, movement._replace(kind="delivered"))
            amounts[f"orders_{movement.kind}"] += forgone - _reward_for(state, movement)

    # The purchase cost of wasted stock moves from trading to waste, and unparsed turns get a code of their own.
    spoiled = (each for each in outcome.movements if each.kind == "spoiled")
    unsold = outcome.network.lots if state.network.round == state.world.rounds else ()
    for source, code, amount in (
        ("stock_trading", "spoilage", _cost(state, spoiled)),
        ("stock_trading", "leftover_stock", _cost(state, unsold)),
        ("invalid_entries", "unparsed_turns", unparsed_turns * state.config.costs.invalid),
    ):
        amounts[source] -= amount
        amounts[code] += amount
    return amounts


def _reward_for(state: State, movement: Movement) -> float:
    ledger = Ledger(state.config)
    ledger.book(movement)
    return math.fsum(reward_terms(state.role, ledger.terms).values())


def _cost(state: State, stock: Iterable[Movement | Lot]) -> int:
    return sum(each.units * CATALOGUE[each.sku].cost for each in stock if plays(state.role, each.site))


def causes(played: State, finished: State, planned: Sequence[Losses], behind: float, lost: float) -> list[Cause]:
    """`behind` is the part of `lost` that is below the planner's score. Causes share it by their excess loss.

    `finished` is `played` with its remaining rounds played idle. `planned[n]` is the planner's losses after n rounds.
    """
    own, planners = played.losses, planned[played.network.round - 1]
    excess = {code: _total(own, code) - _total(planners, code) for code in MESSAGES}
    excess["rounds_unplayed"] = (_total(finished.losses) - _total(own)) - (_total(planned[-1]) - _total(planners))
    excess = {code: amount for code, amount in excess.items() if amount > 0}
    shares = {code: behind * amount / math.fsum(excess.values()) for code, amount in excess.items()}
    shares["planner_not_beaten"] = lost - math.fsum(shares.values())
    return [
        Cause(code=code, step=_worst_round(own.get(code)), message=MESSAGES[code], lost=share)
        for code, share in shares.items()
    ]


def _total(losses: Losses, code: str | None = None) -> float:
    return math.fsum(loss.total for each, loss in losses.items() if code in (None, each))


def _worst_round(loss: Loss | None) -> int | None:
    """None if the cause is a gain that was missed, such as a sale, rather than a cost in some round."""
    return loss.worst_round if loss and loss.worst > 0 else None
