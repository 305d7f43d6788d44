"""Match what can be matched, send the trucks where stock is shortest, and keep the network topped up."""

import math
from collections import Counter
from functools import partial

from opsgym.envs.supply.heuristics.demand import Demand, expected
from opsgym.envs.supply.models import without_empty
from opsgym.envs.supply.observations import CenterView, SignalView
from opsgym.types import Json
from opsgym_services.inventory.network.records import CATALOGUE

Wanted = dict[tuple[str, str], int]  # by warehouse and SKU

DEAREST_FIRST = tuple(sorted(CATALOGUE, key=lambda sku: -CATALOGUE[sku].value))

# Rounds of demand to hold at each warehouse, and in the whole network beyond the lead time.
_SHELF_ROUNDS = {sku: 4 if product.spoils else 10 for sku, product in CATALOGUE.items()}
_NETWORK_ROUNDS = {sku: 2 if product.spoils else 8 for sku, product in CATALOGUE.items()}
_REQUEST_WEIGHT = 9  # against a unit that is only expected


def act(view: CenterView, demand: Demand | None = None) -> Json:
    demand = demand or partial(expected, view)
    matches, unmet = match(view["signals"], view["limits"]["transfer_cap"])
    depot, left = dict(view["stock"]), view["rounds"] - view["round"]
    shipments = _ship(view, demand, unmet, depot) if left else []
    return without_empty(
        central_procurements=_buy(view, demand, unmet) if left > view["limits"]["lead_time"] else [],
        central_liquidations=[{"sku": sku, "units": units} for sku, units in depot.items() if units and left <= 1],
        central_replenishments=shipments,
        offer_matches=matches,
    )


def match(signals: list[SignalView], cap: int) -> tuple[list[Json], Wanted]:
    """Pair the dearest requests with the largest offers. Also gives what is still wanted at a fair price."""
    offers = sorted((each for each in signals if each["kind"] == "offer"), key=lambda each: -each["units"])
    requests = [each for each in signals if each["kind"] == "request"]
    matches, unmet = [], {}
    for request in sorted(requests, key=lambda each: (-CATALOGUE[each["sku"]].value, -each["units"])):
        units = 0
        if cap and (offer := next((each for each in offers if _fit(each, request)), None)):
            offers.remove(offer)
            units = min(offer["units"], request["units"], cap)
            cap -= units
            ids = {"offer_signal_id": offer["signal_id"], "request_signal_id": request["signal_id"]}
            matches.append({**ids, "units": units})
        if request["price"] >= CATALOGUE[request["sku"]].fair_price:
            unmet[request["warehouse"], request["sku"]] = request["units"] - units
    return matches, unmet


def _fit(offer: SignalView, request: SignalView) -> bool:
    same_goods = offer["sku"] == request["sku"] and offer["price"] <= request["price"]
    return same_goods and offer["warehouse"] != request["warehouse"]


def _ship(view: CenterView, demand: Demand, unmet: Wanted, depot: dict[str, int]) -> list[Json]:
    sites, room = view["warehouses"], view["limits"]["ship_cap"]
    low = {
        (name, sku): max(0, round(demand(name, sku, _SHELF_ROUNDS[sku])) - site["stock"][sku])
        for sku in DEAREST_FIRST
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
    for sku in DEAREST_FIRST:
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
