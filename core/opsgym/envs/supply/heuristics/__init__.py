"""Rule-based play. Each party acts on its own view alone, and an observation says which parties there are."""

from opsgym.envs.supply.heuristics import center, warehouse
from opsgym.types import Json

__all__ = ["act", "center", "decide_all", "warehouse"]


def act(observation: Json) -> Json:
    """The baseline, which is also the partner of an agent that plays one role."""
    action = {"central_action": center.act(observation["center"])} if "center" in observation else {}
    if "warehouses" in observation:
        action["warehouse_actions"] = {name: warehouse.act(view) for name, view in observation["warehouses"].items()}
    return action


def decide_all(observation: Json, decision: str) -> Json:
    """The same answer to every order, and an idle center."""
    parts = {
        name: {"order_decisions": [{"order_id": each["order_id"], "decision": decision} for each in waiting]}
        for name, view in observation.get("warehouses", {}).items()
        if (waiting := [order for order in view["orders"] if not order["accepted"]])
    }
    return {"warehouse_actions": parts} if parts else {}
