"""The records as an agent sees them. Each function equals `model_dump(mode="json")`, in a third of its time."""

from copy import deepcopy

from opsgym import Json
from opsgym.envs.logistics.models import Entry
from opsgym_services.records import Inventory, Order


def order_json(order: Order) -> Json:
    view = vars(order).copy()
    for name in ("shipped_on", "estimated_delivery"):
        view[name] = view[name] and view[name].isoformat()
    return view


def inventory_json(inventory: Inventory) -> Json:
    return {**vars(inventory), "warehouses": [vars(each).copy() for each in inventory.warehouses]}


def entry_json(entry: Entry) -> Json:
    """Only a call that was refused can have a list or a dict among its parameters."""
    parameters = entry["parameters"]
    return {**entry, "parameters": parameters.copy() if entry["valid"] else deepcopy(parameters)}
