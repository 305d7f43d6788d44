"""The built-in policies. Each plays whichever role the episode has."""

import json
from random import Random

from opsgym import Json, Policy, Privileged
from opsgym.envs.supply import heuristics, planner
from opsgym.envs.supply.models import State, without_empty
from opsgym.envs.supply.views import CenterView, WarehouseView
from opsgym_services.inventory.network.records import CATALOGUE

_SKUS = list(CATALOGUE)
_ANSWERS = ("accept", "reject")


def reference(state: State, rng: Random) -> Json:
    return dict(json.loads(planner.plan(state.world, state.config, state.role).actions[state.network.round - 1]))


def baseline(observation: Json, rng: Random) -> Json:
    return heuristics.act(observation)


def idle_center(observation: Json, rng: Random) -> Json:
    return heuristics.act({part: views for part, views in observation.items() if part != "center"})


def naive(observation: Json, rng: Random) -> Json:
    return heuristics.decide_all(observation, "accept")


def random(observation: Json, rng: Random) -> Json:
    """Entries of every kind, with ids from the view and any amounts, so that some are invalid."""
    action = {"central_action": _random_center(observation["center"], rng)} if "center" in observation else {}
    if views := observation.get("warehouses"):
        action["warehouse_actions"] = {name: _random_warehouse(view, rng) for name, view in views.items()}
    return action


def noop(observation: Json, rng: Random) -> Json:
    return {}


def _goods(rng: Random, price: str | None = None, **rest: str) -> list[Json]:
    """A list with one random entry, or an empty list."""
    sku = rng.choice(_SKUS)
    priced = {price: rng.randint(CATALOGUE[sku].cost, CATALOGUE[sku].top_price)} if price else {}
    return [{**rest, "sku": sku, "units": rng.randint(1, 3), **priced}] * rng.randint(0, 1)


def _random_center(view: CenterView, rng: Random) -> Json:
    seller, buyer = rng.sample(list(view["warehouses"]), 2)
    pairs = [
        {"offer_signal_id": offer["signal_id"], "request_signal_id": request["signal_id"], "units": 1}
        for offer in view["signals"]
        for request in view["signals"]
        if (offer["kind"], request["kind"], offer["sku"]) == ("offer", "request", request["sku"])
    ]
    return without_empty(
        central_procurements=_goods(rng),
        central_liquidations=_goods(rng),
        central_replenishments=_goods(rng, "unit_price", to_warehouse=buyer),
        inventory_transfer_proposals=_goods(rng, "compensation", from_warehouse=seller, to_warehouse=buyer),
        offer_matches=rng.sample(pairs, min(len(pairs), 2)),
    )


def _random_warehouse(view: WarehouseView, rng: Random) -> Json:
    waiting = [order for order in view["orders"] if not order["accepted"] and rng.random() < 0.5]
    return without_empty(
        order_decisions=[{"order_id": each["order_id"], "decision": rng.choice(_ANSWERS)} for each in waiting],
        inventory_offers=_goods(rng, "ask_price"),
        inventory_requests=_goods(rng, "max_price"),
        transfer_responses=[
            {"proposal_id": each["proposal_id"], "decision": rng.choice(_ANSWERS)} for each in view["proposals"]
        ],
        local_priority=[{"sku": rng.choice(_SKUS), "priority": 1}] * rng.randint(0, 1),
    )


POLICIES: dict[str, Policy | Privileged] = {
    "reference": Privileged(reference),
    "baseline": baseline,
    "idle_center": idle_center,
    "naive": naive,
    "random": random,
    "noop": noop,
}
