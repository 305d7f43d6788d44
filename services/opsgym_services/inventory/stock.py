"""The inventory service: a product's stock, and the nearest warehouse that has enough."""

from opsgym_services.inventory import places
from opsgym_services.records import Inventory, Record, Warehouse
from opsgym_services.tool import Hidden, ToolError, require_id, tool


class Search(Record):
    location: str
    warehouse: Warehouse | None


@tool("inventory", quick=True)
def check_inventory(*, inventory: Hidden[Inventory], product_id: str) -> Inventory:
    require_id("product", product_id, inventory.product_id)
    return inventory


@tool("inventory", quick=True)
def find_warehouse(*, inventory: Hidden[Inventory], quantity: Hidden[int], location: str) -> Search:
    place = places.find(location)
    if place is None:
        raise ToolError(f"There is no known city {location[:40]!r}. Give the order's destination.")
    able = [each for each in inventory.warehouses if each.can_ship(quantity)]
    nearest = min(able, key=lambda each: places.distance_km(each.location, place), default=None)
    if nearest and nearest.distance_km != (distance := places.distance_km(nearest.location, place)):
        nearest = nearest.replace(distance_km=distance)
    return Search(location=place, warehouse=nearest)
