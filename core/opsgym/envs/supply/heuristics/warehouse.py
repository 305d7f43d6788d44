"""Accept what can go out now, hold the rest until it is due, request what is short and offer what is not."""

from collections.abc import Mapping

from opsgym.envs.supply.models import without_empty
from opsgym.envs.supply.observations import WarehouseView
from opsgym.types import Json
from opsgym_services.inventory.network.records import CATALOGUE, LARGEST_SIGNAL

_GAMBLE = 2  # units that it trusts the center to find on an order's last round, having asked before


def act(view: WarehouseView, reserve: Mapping[str, int] | None = None) -> Json:
    """`reserve` is stock to hold beyond the open orders."""
    posted = {(signal["kind"], signal["sku"]) for signal in view["signals"]}
    decisions, free = _decide(view, posted)
    for sku, units in (reserve or {}).items():
        free[sku] -= units
    answers = _answer(view, free)

    def signals(kind: str, sign: int) -> list[Json]:
        wanted = {sku: min(max(0, sign * units), LARGEST_SIGNAL) for sku, units in free.items()}
        return [{"sku": sku, "units": units} for sku, units in wanted.items() if units or (kind, sku) in posted]

    return without_empty(
        order_decisions=decisions,
        inventory_offers=signals("offer", 1),
        inventory_requests=signals("request", -1),
        transfer_responses=answers,
    )


def _decide(view: WarehouseView, posted: set[tuple[str, str]]) -> tuple[list[Json], dict[str, int]]:
    """The decisions, and the stock that no open order needs, which is negative where there is too little."""
    spare, drivers = dict(view["stock"]), view["drivers"]
    free, decisions = dict(spare), []
    for order in sorted(view["orders"], key=lambda each: (each["due"], -each["units"] * CATALOGUE[each["sku"]].value)):
        sku, units, due = order["sku"], order["units"], order["due"] == view["round"]
        hoped = _GAMBLE if due and ("request", sku) in posted else 0
        if going := drivers > 0 and spare[sku] + hoped >= units:
            drivers -= 1
            spare[sku] -= units
        if going or not due:
            free[sku] -= units
        if (going or due) and not order["accepted"]:
            decisions.append({"order_id": order["order_id"], "decision": "accept" if going else "reject"})
    return decisions, free


def _answer(view: WarehouseView, free: dict[str, int]) -> list[Json]:
    """Sell only what is free and buy only what is short, at no worse than the fair price."""
    answers = []
    for proposal in view["proposals"]:
        sku, sign = proposal["sku"], 1 if proposal["seller"] == view["name"] else -1
        agreed = proposal["units"] <= sign * free[sku] and sign * (proposal["price"] - CATALOGUE[sku].fair_price) >= 0
        if agreed and sign > 0:  # a buyer keeps its request up, since the seller may still say no
            free[sku] -= proposal["units"]
        answers.append({"proposal_id": proposal["proposal_id"], "decision": "accept" if agreed else "reject"})
    return answers
