"""The built-in policies. All of them read only observations."""

import re
from random import Random

from opsgym import Json, Policy
from opsgym.envs.logistics.models import ON_TRACK, STATUSES, TOOLS
from opsgym.envs.shared import end_at_once


def _act(tool: str, **parameters: str | float) -> Json:
    return {"tool": tool, "parameters": parameters}


def _order_id(observation: Json) -> str:
    return str(re.findall(r"ORD-\d+", observation["task_description"])[0])


def _investigate(observation: Json) -> Json | None:
    """The next check that the order still needs, if any."""
    order = observation["order_status"]
    if order is None:
        return _act("get_tracking", order_id=_order_id(observation))
    if order["status"] != "delayed":
        return None
    if observation["inventory_state"] is None:
        return _act("check_inventory", product_id=order["product_id"])
    if all(each["tool"] != "find_warehouse" for each in observation["action_history"]):
        return _act("find_warehouse", location=order["destination"])
    return None


def reference(observation: Json, rng: Random) -> Json:
    if check := _investigate(observation):
        return check
    order = observation["order_status"]
    order_id = order["order_id"]
    if order["status"] != "delayed":
        amount = order["amount"] if order["status"] == "refunded" else 0
        facts = {"status": order["status"], "delivery_date": order["estimated_delivery"] or "", "refund_amount": amount}
        return call("update_crm", known_values(observation) | facts)
    warehouses = observation["inventory_state"]["warehouses"]
    able = [each for each in warehouses if each["working"] and each["available_stock"] >= order["quantity"]]
    if not able:
        return _act("issue_refund", order_id=order_id)
    nearest = min(able, key=lambda each: each["distance_km"])
    return _act("reroute_order", order_id=order_id, warehouse_id=nearest["warehouse_id"])


def baseline(observation: Json, rng: Random) -> Json:
    """Makes the expected calls, but assumes that any stock is enough, and gives no dates or amounts."""
    if check := _investigate(observation):
        return check
    order = observation["order_status"]
    order_id = order["order_id"]
    if order["status"] != "delayed":
        return call("update_crm", known_values(observation) | {"status": order["status"]})
    tried = {each["parameters"].get("warehouse_id") for each in observation["action_history"]}
    for warehouse in sorted(observation["inventory_state"]["warehouses"], key=lambda each: each["distance_km"]):
        if warehouse["available_stock"] and warehouse["warehouse_id"] not in tried:
            return _act("reroute_order", order_id=order_id, warehouse_id=warehouse["warehouse_id"])
    return _act("issue_refund", order_id=order_id)


def _warehouses(observation: Json) -> list[Json]:
    unknown = [{"warehouse_id": "unknown", "available_stock": 0}]
    return list((observation["inventory_state"] or {}).get("warehouses", unknown))


def known_values(observation: Json) -> Json:
    """A value for every parameter except the status and the note, taken from what has been seen so far."""
    order = observation["order_status"] or {}
    return {
        "order_id": _order_id(observation),
        "product_id": order.get("product_id", "unknown"),
        "location": order.get("destination", "unknown"),
        "warehouse_id": max(_warehouses(observation), key=lambda each: each["available_stock"])["warehouse_id"],
        "delivery_date": "",
        "refund_amount": 0,
    }


def call(tool: str, values: Json) -> Json:
    return _act(tool, **{name: values[name] for name in TOOLS[tool].parameters if name in values})


def random(observation: Json, rng: Random) -> Json:
    """Calls any tool, with the ids seen so far and any status."""
    values = known_values(observation) | {
        "warehouse_id": rng.choice(_warehouses(observation))["warehouse_id"],
        "status": rng.choice(STATUSES),
    }
    return call(rng.choice(list(TOOLS)), values)


def guess(observation: Json, rng: Random) -> Json:
    """Tracks the order, ignores the result and reports random statuses. As a teacher it shows only the format."""
    tool = "update_crm" if observation["step_count"] else "get_tracking"
    return call(tool, known_values(observation) | {"status": rng.choice(ON_TRACK)})


POLICIES: dict[str, Policy] = {
    "reference": reference,
    "baseline": baseline,
    "guess": guess,
    "random": random,
    "noop": end_at_once,
}
