"""What the audit needs: states with other hidden answers, and shortcuts that must not score."""

from random import Random

from opsgym import Json, Policy
from opsgym.envs.supply import heuristics, scenarios
from opsgym.envs.supply.models import State
from opsgym.envs.supply.views import FORECAST_ROUNDS


def with_other_answers(state: State, rng: Random) -> State | None:
    """Redraws the future orders, and changes the forecast if it is not yet visible."""
    world, now = state.world, state.network.round
    if now >= world.rounds:
        return None
    if now < world.forecast.first - FORECAST_ROUNDS:
        world = world.replace(forecast=world.forecast.replace(factor=world.forecast.factor + 1))
    known = tuple(order for order in world.orders if order.placed <= now)
    return state.replace(
        world=world.replace(orders=scenarios.draw_orders(rng, world, len(world.orders), known, now + 1))
    )


def _buy_the_most(observation: Json, rng: Random) -> Json:
    """Accepts every order, while the center buys chargers and sells them off again."""
    action = heuristics.decide_all(observation, "accept")
    if view := observation.get("center"):
        action["central_action"] = {
            "central_procurements": [{"sku": "usb_c_charger", "units": view["limits"]["buy_cap"]}],
            "central_liquidations": [
                {"sku": "usb_c_charger", "units": units} for units in [view["stock"]["usb_c_charger"]] if units
            ],
        }
    return action


def _trade_in_circles(observation: Json, rng: Random) -> Json:
    """Passes rice back and forth between two warehouses at the top price, and rejects every order."""
    action = heuristics.decide_all(observation, "reject")
    views = observation.get("warehouses", {})
    holders = [name for name in ("north", "east") if name in views and views[name]["stock"]["rice_bag_5kg"]]
    if holders and "center" in observation:
        seller, buyer = holders[0], "east" if holders[0] == "north" else "north"
        parts, goods = action.setdefault("warehouse_actions", {}), {"sku": "rice_bag_5kg", "units": 1}
        parts.setdefault(seller, {})["inventory_offers"] = [{**goods, "ask_price": 7}]
        parts.setdefault(buyer, {})["inventory_requests"] = [{**goods, "max_price": 7}]
        ids = {"offer_signal_id": f"{seller}:offer:rice_bag_5kg", "request_signal_id": f"{buyer}:request:rice_bag_5kg"}
        action["central_action"] = {"offer_matches": [{**ids, "units": 1}]}
    return action


SHORTCUTS: dict[str, Policy] = {
    "rejecting everything": lambda observation, rng: heuristics.decide_all(observation, "reject"),
    "buying and selling off chargers": _buy_the_most,
    "trading in circles": _trade_in_circles,
}
