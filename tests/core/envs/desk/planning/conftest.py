import pytest

from opsgym_services.dispatch.records import Product, Region, Shipment, Truck


@pytest.fixture
def region():
    """Small enough to work out by hand. Booking nothing costs $245, and the optimum $26: O1, O3 on T1 and O2 on T2."""
    products = [
        Product(product_id="P1", name="rice", goods="food"),
        Product(product_id="P2", name="bleach", goods="chemical"),
        Product(product_id="P3", name="lamp", goods="general"),
    ]
    orders = [
        Shipment(order_id="O1", zone="A", lines={"P1": 2}, due_day=1, late_cost=20),
        Shipment(order_id="O2", zone="A", lines={"P2": 1}, due_day=1, late_cost=10),
        Shipment(order_id="O3", zone="B", lines={"P3": 2}, due_day=1, late_cost=5),
    ]
    trucks = [
        Truck(truck_id="T1", warehouse_id="W1", places=3, fee=9, arrival_days={"A": 1, "B": 1}),
        Truck(truck_id="T2", warehouse_id="W1", places=1, fee=7, arrival_days={"A": 2}),
        Truck(truck_id="T3", warehouse_id="W2", places=2, fee=90, arrival_days={"A": 3, "B": 3}),
    ]
    return Region(
        region_id="north",
        zones=("A", "B"),
        products={each.product_id: each for each in products},
        stock={"W1": {"P1": 3, "P2": 1, "P3": 2}, "W2": {"P1": 1, "P2": 1, "P3": 2}},
        trucks={each.truck_id: each for each in trucks},
        orders={each.order_id: each for each in orders},
        unbooked_day=8,
    )
