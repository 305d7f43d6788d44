import pytest

from opsgym.envs.logistics import Logistics
from opsgym.types import Scenario
from opsgym_services import tracking
from opsgym_services.inventory import places, stock
from opsgym_services.tool import ToolError

STATE = Logistics().generate(Scenario("logistics", "shipment_rerouting", "train", 0))


@pytest.mark.parametrize(("quantity", "expected"), [(1, "WH-WEST-08"), (9, "WH-SOUTH-03"), (16, None)])
def test_the_search_passes_over_closed_and_short_warehouses(quantity, expected):
    found = stock.find_warehouse(inventory=STATE.inventory, quantity=quantity, location="San Francisco").run()
    assert (found.warehouse and found.warehouse.warehouse_id) == expected


@pytest.mark.parametrize(
    ("warehouse", "cause"), [("WH-WEST-05", "closed"), ("WH-CENTRAL-04", "has 0"), ("X", "no ware")]
)
def test_a_reroute_needs_a_warehouse_that_can_ship(warehouse, cause):
    records = {"order": STATE.order, "inventory": STATE.inventory, "today": STATE.today}
    result = tracking.reroute_order(**records, order_id="ORD-44790", warehouse_id=warehouse).run()
    assert isinstance(result, ToolError) and cause in str(result)


def test_a_city_is_found_as_people_write_it():
    assert {places.find(each) for each in ("los angeles", "L.A.", "Los Angeles, California")} == {"Los Angeles, CA"}
    assert all(places.find(name) == name for name in places.NAMES)
    assert places.find("Lagos") is None
    assert places.distance_km("New York, NY", "Los Angeles, CA") == pytest.approx(3936, abs=10)
