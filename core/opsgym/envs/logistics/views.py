"""The records as an agent sees them. Each function equals `model_dump(mode="json")`, in less time."""

from copy import deepcopy
from datetime import date
from functools import lru_cache

from opsgym import Json
from opsgym.envs.logistics.models import Entry
from opsgym_services.records import Inventory, Order


@lru_cache(1024)
def iso(day: date | None) -> str | None:
    return None if day is None else day.isoformat()


def order_json(order: Order) -> Json:
    view = vars(order).copy()
    view["shipped_on"], view["estimated_delivery"] = iso(view["shipped_on"]), iso(view["estimated_delivery"])
    return view


def inventory_json(inventory: Inventory) -> Json:
    view = vars(inventory).copy()
    view["warehouses"] = [vars(each).copy() for each in inventory.warehouses]
    return view


def entry_json(entry: Entry) -> Entry:
    """Only a call that was refused can have a list or a dict among its parameters."""
    view = entry.copy()
    view["parameters"] = entry["parameters"].copy() if entry["valid"] else deepcopy(entry["parameters"])
    return view
