"""The tasks, and how an order is generated along with the stock that decides which fix it needs."""

from datetime import date, timedelta
from random import Random

from opsgym import Scenario, Task
from opsgym.envs.logistics.models import ON_TRACK, Fix, State
from opsgym.envs.shared.data_files import load
from opsgym_services.inventory import places
from opsgym_services.records import Customer, Inventory, Order, Status, Warehouse

TASKS = {
    "order_tracking": Task("Find an order and tell the customer where it stands.", "easy", 8),
    "shipment_rerouting": Task("Send a delayed order from another warehouse.", "medium", 15),
    "stockout_crisis": Task("Settle a delayed order for an angry customer.", "hard", 20),
    "order_exception": Task("Any of the other three, with near misses. Only the tools tell which.", "hard", 20),
}

_CATALOGUE = load("logistics", "catalogue.toml")
_EXAMPLES = load("logistics", "examples.toml")
_SITES: dict[str, str] = _CATALOGUE["warehouses"]
_DESTINATIONS = [name for name in places.NAMES if name not in _SITES.values()]

FIXES: dict[str, tuple[Fix | None, ...]] = {
    "order_tracking": (None,),
    "shipment_rerouting": ("reroute",),
    "stockout_crisis": ("refund",),
    "order_exception": (None, "reroute", "refund"),
}
_SENTIMENT = {"order_tracking": 0.65, "shipment_rerouting": 0.35, "stockout_crisis": 0.2}
_OUT_OF_STOCK = "the hub has run out of this item"
_KM_A_DAY = 900


def generate(scenario: Scenario) -> State:
    if scenario.split == "train" and scenario.seed == 0 and scenario.task in _EXAMPLES:
        example = _EXAMPLES[scenario.task]
        order = Order.model_validate({"shipped_on": None, "delay_reason": None, **example["order"]})
        return initial_state(example["today"], order, example["stock"], example["sentiment"])
    rng = scenario.rng()
    fix = rng.choice(FIXES[scenario.task])
    today = date(2026, 1, 1) + timedelta(days=rng.randrange(365))
    hub, *others = rng.sample(list(_SITES), rng.randint(4, 5))
    near_miss = scenario.task == "order_exception"
    quantity = rng.randint(2 if near_miss else 1, 4)
    status = "delayed" if fix else rng.choice(ON_TRACK)

    # The reason is independent of the fix. Only the other warehouses' stock shows whether to reroute or refund.
    reason = rng.choice([*_CATALOGUE["closures"], _OUT_OF_STOCK]) if fix else None
    stock = {site: rng.randrange(quantity) if near_miss else 0 for site in others}
    if fix == "reroute" or (fix is None and rng.random() < 0.7):
        for site in rng.sample(others, rng.randint(1, len(others) - 1)):
            stock[site] = quantity + rng.randrange(20)
    hub_is_empty = reason == _OUT_OF_STOCK or scenario.task == "stockout_crisis"
    stock[hub] = 0 if hub_is_empty else rng.randrange(25)

    order = _order(rng, today, status, hub, quantity, reason)
    sentiment = rng.randint(4, 16) / 20 if near_miss else _SENTIMENT[scenario.task]
    return initial_state(today, order, stock, sentiment)


def _order(rng: Random, today: date, status: Status, hub: str, quantity: int, reason: str | None) -> Order:
    code = rng.choice(list(_CATALOGUE["products"]))
    name, lowest, highest = _CATALOGUE["products"][code]
    destination = rng.choice(_DESTINATIONS)
    days = rng.randint(2, 6)
    due = today + timedelta({"out_for_delivery": 0, "delivered": -days, "delayed": -days}.get(status, days))
    has_left = status not in ("processing", "delayed")
    return Order(
        order_id=f"ORD-{rng.randint(10_000, 99_999)}",
        customer_id=f"C-{rng.randint(1000, 9999)}",
        product_id=f"PROD-{code}-{rng.randrange(10_000):04}",
        product_name=name,
        quantity=quantity,
        amount=round(quantity * (rng.randint(lowest, highest) + rng.choice((0, 0.5, 0.95, 0.99))), 2),
        status=status,
        warehouse_id=hub,
        destination=destination,
        carrier=rng.choice(_CATALOGUE["carriers"]),
        shipped_on=min(today, due) - timedelta(rng.randint(1, 4)) if has_left else None,
        estimated_delivery=due,
        last_known_location=destination if due <= today and has_left else _SITES[hub],
        delay_reason=reason,
    )


def initial_state(today: date, order: Order, stock: dict[str, int], sentiment: float) -> State:
    warehouses = tuple(_warehouse(site, stock[site], order) for site in _SITES if site in stock)
    fix: Fix | None = None
    if order.status == "delayed":
        fix = "reroute" if any(each.can_ship(order.quantity) for each in warehouses) else "refund"
    return State(
        today=today,
        fix=fix,
        original=order,
        order=order,
        inventory=Inventory.of(order.product_id, warehouses),
        customer=Customer(customer_id=order.customer_id),
        first_sentiment=sentiment,
        sentiment=sentiment,
    )


def _warehouse(site: str, stock: int, order: Order) -> Warehouse:
    distance = places.distance_km(_SITES[site], order.destination)
    return Warehouse(
        warehouse_id=site,
        location=_SITES[site],
        working=site != order.warehouse_id or order.delay_reason not in _CATALOGUE["closures"],
        available_stock=stock,
        distance_km=distance,
        estimated_reroute_days=2 + distance // _KM_A_DAY,
    )
