"""Rule-based play, in which each party acts on its own view alone."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial

from opsgym import Json
from opsgym.envs.supply.models import without_empty
from opsgym.envs.supply.views import CenterView, SignalView, View, WarehouseView
from opsgym_services.inventory.network.records import CATALOGUE, LARGEST_SIGNAL

Demand = Callable[[str, str, int], float]
"""Given a warehouse, a SKU and a number of rounds, the units that will be ordered in those rounds after this one."""


def _expected_demand(view: View, warehouse: str, sku: str, rounds: int) -> float:
    first, last = view["round"] + 1, min(view["round"] + rounds, view["rounds"])
    weight: float = max(0, last - first + 1)
    if (forecast := view["forecast"]) and warehouse in forecast["warehouses"] and sku in forecast["skus"]:
        weight += (forecast["factor"] - 1) * max(0, min(last, forecast["last"]) - max(first, forecast["first"]) + 1)
    return weight * view["usual_demand"][sku]


def act(observation: Json) -> Json:
    """The baseline policy, for the parties in the observation. It also plays the parties that an agent does not."""
    action = {"central_action": center_action(observation["center"])} if "center" in observation else {}
    if "warehouses" in observation:
        action["warehouse_actions"] = {name: warehouse_action(view) for name, view in observation["warehouses"].items()}
    return action


def decide_all(observation: Json, decision: str) -> Json:
    """Gives the same decision on every order, and leaves the center idle."""
    parts = {
        name: {"order_decisions": [{"order_id": each["order_id"], "decision": decision} for each in waiting]}
        for name, view in observation.get("warehouses", {}).items()
        if (waiting := [order for order in view["orders"] if not order["accepted"]])
    }
    return {"warehouse_actions": parts} if parts else {}


Wanted = dict[tuple[str, str], int]  # by warehouse and SKU

MOST_VALUABLE_FIRST = tuple(sorted(CATALOGUE, key=lambda sku: -CATALOGUE[sku].value))

# Rounds of demand to hold at each warehouse, and in the whole network beyond the lead time.
_SHELF_ROUNDS = {sku: 4 if product.spoils else 10 for sku, product in CATALOGUE.items()}
_NETWORK_ROUNDS = {sku: 2 if product.spoils else 8 for sku, product in CATALOGUE.items()}
_REQUEST_WEIGHT = 9  # how much more a requested unit counts than one that is only expected


def center_action(view: CenterView, demand: Demand | None = None) -> Json:
    """Matches offers with requests, ships to the warehouses that are shortest of stock, and buys to refill."""
    demand = demand or partial(_expected_demand, view)
    matches, unmet = match_signals(view["signals"], view["limits"]["transfer_cap"])
    depot, left = dict(view["stock"]), view["rounds"] - view["round"]
    shipments = _ship(view, demand, unmet, depot) if left else []
    return without_empty(
        central_procurements=_buy(view, demand, unmet) if left > view["limits"]["lead_time"] else [],
        central_liquidations=[{"sku": sku, "units": units} for sku, units in depot.items() if units and left <= 1],
        central_replenishments=shipments,
        offer_matches=matches,
    )


def match_signals(signals: list[SignalView], cap: int) -> tuple[list[Json], Wanted]:
    """Pairs the most valuable requests with the largest offers. Also returns the unmet requests at a fair price."""
    offers = sorted((each for each in signals if each["kind"] == "offer"), key=lambda each: -each["units"])
    requests = [each for each in signals if each["kind"] == "request"]
    matches, unmet = [], {}
    for request in sorted(requests, key=lambda each: (-CATALOGUE[each["sku"]].value, -each["units"])):
        units = 0
        if cap and (offer := next((each for each in offers if _can_match(each, request)), None)):
            offers.remove(offer)
            units = min(offer["units"], request["units"], cap)
            cap -= units
            ids = {"offer_signal_id": offer["signal_id"], "request_signal_id": request["signal_id"]}
            matches.append({**ids, "units": units})
        if request["price"] >= CATALOGUE[request["sku"]].fair_price:
            unmet[request["warehouse"], request["sku"]] = request["units"] - units
    return matches, unmet


def _can_match(offer: SignalView, request: SignalView) -> bool:
    same_goods = offer["sku"] == request["sku"] and offer["price"] <= request["price"]
    return same_goods and offer["warehouse"] != request["warehouse"]


def _ship(view: CenterView, demand: Demand, unmet: Wanted, depot: dict[str, int]) -> list[Json]:
    sites, room = view["warehouses"], view["limits"]["ship_cap"]
    low = {
        (name, sku): max(0, round(demand(name, sku, _SHELF_ROUNDS[sku])) - site["stock"][sku])
        for sku in MOST_VALUABLE_FIRST
        for name, site in sites.items()
    }

    def urgency(name: str) -> int:
        asked = (min(units, unmet.get((name, sku), 0)) * CATALOGUE[sku].value for sku, units in depot.items())
        foreseen = (min(units, low[name, sku]) * CATALOGUE[sku].value for sku, units in depot.items())
        return _REQUEST_WEIGHT * sum(asked) + sum(foreseen)

    destinations = sorted(sites, key=urgency, reverse=True)[: view["limits"]["trucks"]]
    load: Counter[tuple[str, str]] = Counter()
    for (name, sku), wanted in (*unmet.items(), *low.items()):
        if name in destinations and (units := min(wanted, depot[sku], room)):
            room -= units
            depot[sku] -= units
            load[name, sku] += units
    return [{"to_warehouse": name, "sku": sku, "units": units} for (name, sku), units in load.items()]


def _buy(view: CenterView, demand: Demand, unmet: Wanted) -> list[Json]:
    room, purchases = view["limits"]["buy_cap"], []
    for sku in MOST_VALUABLE_FIRST:
        rounds = view["limits"]["lead_time"] + _NETWORK_ROUNDS[sku]
        short = math.fsum(
            demand(name, sku, rounds) + unmet.get((name, sku), 0) - site["stock"][sku]
            for name, site in view["warehouses"].items()
        )
        coming = view["stock"][sku] + sum(lot["units"] for lot in view["inbound"] if lot["sku"] == sku)
        if (units := min(round(short) - coming, room)) > 0:
            room -= units
            purchases.append({"sku": sku, "units": units})
    return purchases


_EXPECTED_TOP_UP = 2  # units that a warehouse expects in an order's last round, if it has requested the SKU


def warehouse_action(view: WarehouseView, reserve: Mapping[str, int] | None = None) -> Json:
    """Accepts orders that can go out now, holds the rest until due, requests shortages and offers surplus.

    `reserve` is stock to hold beyond the open orders.
    """
    posted = {(signal["kind"], signal["sku"]) for signal in view["signals"]}
    decisions, free = _decide_orders(view, posted)
    for sku, units in (reserve or {}).items():
        free[sku] -= units
    answers = _answer_proposals(view, free)

    def signals(kind: str, sign: int) -> list[Json]:
        wanted = {sku: min(max(0, sign * units), LARGEST_SIGNAL) for sku, units in free.items()}
        return [{"sku": sku, "units": units} for sku, units in wanted.items() if units or (kind, sku) in posted]

    return without_empty(
        order_decisions=decisions,
        inventory_offers=signals("offer", 1),
        inventory_requests=signals("request", -1),
        transfer_responses=answers,
    )


def _decide_orders(view: WarehouseView, posted: set[tuple[str, str]]) -> tuple[list[Json], dict[str, int]]:
    """The order decisions, and the stock that no open order needs, which is negative for a shortage."""
    spare, drivers = dict(view["stock"]), view["drivers"]
    free, decisions = dict(spare), []
    for order in sorted(view["orders"], key=lambda each: (each["due"], -each["units"] * CATALOGUE[each["sku"]].value)):
        sku, units, due = order["sku"], order["units"], order["due"] == view["round"]
        hoped = _EXPECTED_TOP_UP if due and ("request", sku) in posted else 0
        if going := drivers > 0 and spare[sku] + hoped >= units:
            drivers -= 1
            spare[sku] -= units
        if going or not due:
            free[sku] -= units
        if (going or due) and not order["accepted"]:
            decisions.append({"order_id": order["order_id"], "decision": "accept" if going else "reject"})
    return decisions, free


def _answer_proposals(view: WarehouseView, free: dict[str, int]) -> list[Json]:
    """Accepts a proposal only to sell surplus or buy a shortage, at the fair price or better."""
    answers = []
    for proposal in view["proposals"]:
        sku, sign = proposal["sku"], 1 if proposal["seller"] == view["name"] else -1
        agreed = proposal["units"] <= sign * free[sku] and sign * (proposal["price"] - CATALOGUE[sku].fair_price) >= 0
        if agreed and sign > 0:  # a buyer keeps its request open, because the seller may still reject
            free[sku] -= proposal["units"]
        answers.append({"proposal_id": proposal["proposal_id"], "decision": "accept" if agreed else "reject"})
    return answers
